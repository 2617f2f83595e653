/* Joins the answers of several helpers into one. Runs in ringfort; the text may be a sandbox's. */
#include "workspace/client/group.h"

#include "lib/base/path.h"

static const char *labelled(struct arena *arena, const char *label, const char *path)
{
    return path ? path_join(arena, label, path) : NULL;
}

void label_paths(struct arena *arena, const char *label, const struct strings *more,
                 struct strings *all)
{
    list_each (path, *more) {
        strings_add(arena, all, labelled(arena, label, *path));
    }
}

void label_sentences(struct arena *arena, const char *label, const struct strings *more,
                     struct strings *all)
{
    list_each (text, *more) {
        strings_add(arena, all, *label ? arena_printf(arena, "in %s: %s", label, *text) : *text);
    }
}

void label_changes(struct arena *arena, const char *label, const struct changes *more,
                   struct changes *all)
{
    list_each (change, *more) {
        struct change copy = *change;
        copy.path = labelled(arena, label, change->path);
        copy.moved_from = labelled(arena, label, change->moved_from);
        copy.moved_to = labelled(arena, label, change->moved_to);
        list_add(arena, *all, copy);
    }
    changes_sort(all);
}

static void label_ignored(struct arena *arena, const char *label, const struct ignored *more,
                          struct ignored *all)
{
    label_paths(arena, label, &more->work, &all->work);
    label_paths(arena, label, &more->output, &all->output);
}

void label_report(struct arena *arena, const char *label, const struct work_report *more,
                  struct work_report *all)
{
    label_changes(arena, label, &more->changes, &all->changes);
    list_each (flagged, more->flagged_in_commits) {
        list_add(arena, all->flagged_in_commits,
                 {labelled(arena, label, flagged->path), flagged->reason});
    }
    list_each (object, more->pending) {
        struct pending_object copy = *object;
        copy.prefix = labelled(arena, label, object->prefix);
        list_add(arena, all->pending, copy);
    }
    label_paths(arena, label, &more->only_in_commits, &all->only_in_commits);
    strings_sort(&all->only_in_commits);
    label_paths(arena, label, &more->committed_paths, &all->committed_paths);
    strings_sort(&all->committed_paths);
    label_sentences(arena, label, &more->warnings, &all->warnings);
    label_ignored(arena, label, &more->ignored, &all->ignored);
    all->commit_count += more->commit_count;
    all->tag_count += more->tag_count;
    all->git_work_on_copy |= more->git_work_on_copy;
    all->work_in_place |= more->work_in_place;
}

/* Each starts with a path, or with the name of a ref. */
static void label_conflicts(struct arena *arena, const char *label,
                            const struct apply_outcome *outcome, const struct strings *more,
                            struct strings *all)
{
    list_each (text, *more) {
        bool has_path = false;
        for (size_t i = 0; i < outcome->conflict_paths.len && !has_path; i++) {
            has_path = str_starts(*text, outcome->conflict_paths.items[i]);
        }
        (has_path ? label_paths : label_sentences)(arena, label, &(struct strings){text, .len = 1},
                                                   all);
    }
}

void label_outcome(struct arena *arena, const char *label, const struct apply_outcome *more,
                   struct apply_outcome *all)
{
    /* The person hears of one kind of refusal at a time, in the order of the kinds. */
    if (more->refusal && (!all->refusal || more->refusal < all->refusal)) {
        all->refusal = more->refusal;
        all->blocking = (struct changes){0};
    }
    if (more->refusal == all->refusal) {
        label_changes(arena, label, &more->blocking, &all->blocking);
    }
    label_conflicts(arena, label, more, &more->conflicts, &all->conflicts);
    label_conflicts(arena, label, more, &more->marked, &all->marked);
    label_paths(arena, label, &more->conflict_paths, &all->conflict_paths);
    all->undos_left = *label ? all->undos_left : more->undos_left;
    label_paths(arena, label, &more->merged, &all->merged);
    label_paths(arena, label, &more->stayed, &all->stayed);
    label_sentences(arena, label, &more->notes, &all->notes);
    label_ignored(arena, label, &more->ignored, &all->ignored);
    all->has_conflicts_folder |= more->has_conflicts_folder && !*label;
    all->file_count += more->file_count;
    all->sandbox = all->sandbox ? all->sandbox : more->sandbox;
}

bool report_holds_work(const struct work_report *report)
{
    return report->changes.len + report->commit_count + report->tag_count > 0;
}
