"""The plain side of Git's twin: a clone for each sandbox, and fetch, rebase and merge for apply and sync.

Git decides every tree and every conflict. This file only says which branch goes where, as docs/git.md and
docs/sync.md do.
"""
import os

from git_plain import (FUNCTIONS, Conflict, Host, NoTwin, Refusal, Repository, Seen, deleted_and_edited,
                       paths_in)


class Clone(Repository):
    def __init__(self, host, folder, name, has_history):
        super().__init__(host.shell, folder)
        self.host, self.name, self.has_history = host, name, has_history
        self.start = host.branch()
        # With one store of objects, a fetch is only a change of refs.
        self.shell.ask(f"git clone -q --shared --no-tags --template= -o host {host.folder} {folder};"
                       f"cd {folder}/.git; read store < objects/info/alternates; rm -r objects;"
                       "ln -s $store objects")
        self.offered = {}  # each branch of the host: all the tips of it that the clone was given
        self.had = set()  # the branches of the host that it was given under their own names
        self.sent = {}  # each ref: its tips that were applied, the latest last
        self.sent_to = {}  # the same for each ref and its target
        self.landed = {}  # each applied tip: where it went, and what it is there
        self.forms = {}  # each applied tip and a branch that it went to: what it is there
        self.heads = []  # the host's HEAD at each fetch
        self.known = set()  # all tips of both kinds
        self.resolving = ""  # the line that resolves what the latest sync has left
        self.unmerged = []  # the edited files among that
        self.agreed = {self.start: host.head()}  # each branch: its tip here when it was last given or applied
        self.named = {}  # the tip that --branch last took, by its branch and `given` at the time
        self.brought = set()  # the applied commits, here and on the host
        self.followed = set()  # what was known when the clone last followed the host
        self.saved = None  # the latest commit that --branch made of uncommitted edits
        self.saved_paths = {}  # the paths of all such edits, by `given` at the time
        self.fetch()
        # What the files were when they were given or last applied, and the commit that was checked out then.
        self.base, self.base_commit = host.tree_of(host.folder), self.head()
        self.given = self.head()  # the host's HEAD at the latest start or sync that moved the clone
        host.write(folder, self.base)

    def fetch(self, only_remote=False, is_sync=False):
        """With the history, the host's branches are there too, and move while they are as they were given.

        A sandbox that stays as it is gets only `host/*`, as from `git fetch`. A branch that was
        applied moves at the start of a run, and a sync leaves it.
        """
        tips, own = self.host.refs("refs/heads/"), self.refs("refs/heads/")
        lines = [f"delete refs/remotes/host/{name}" for name in tips
                 if not self.has_history and name != self.host.branch()]
        self.heads.append(self.host.head())
        for name in tips if self.has_history else [self.host.branch()]:
            given = self.offered.setdefault(name, [])
            applied = [] if is_sync and name != self.host.branch() else self.landed_in(tips[name])
            is_untouched = (own[name] in given + applied if name in own else
                            self.has_history and name not in self.had)
            if not only_remote and (name in self.had or name not in own or name == self.host.branch()):
                self.had.add(name)
                if is_untouched and name != self.branch():
                    lines.append(f"update refs/heads/{name} {tips[name]}")
                    self.agreed[name] = tips[name]
            lines.append(f"update refs/remotes/host/{name} {tips[name]}")
            given.append(tips[name])
            self.known.add(tips[name])
        self.git("update-ref --stdin <<< '%s'" % "\n".join(lines))

    def own_commits(self, tip="HEAD"):
        return self.commits(tip, *self.known)

    def sees(self, commit):
        """Without the history, a sandbox has only its own commits and the tips that it was given."""
        if self.has_history:
            return True
        status, commit = self.shell.attempt(f"git -C {self.folder} rev-parse {commit}")
        commit = commit.strip()
        return not status and bool(commit) and (commit in self.known or bool(self.own_commits(commit)))

    def can_join(self, other, is_rebase):
        """Nor does it see a rebase by apply: there the host's tip builds on the commits as they were."""
        if self.has_history:
            return True
        if self.branch() == self.start and self.agreed.get(self.start) == self.given and (
                not self.contains("HEAD", self.given)):
            return False  # as in a shallow clone, an amended tip has no parent
        rebased = {commit for tip, (_, new) in self.landed.items() for commit in self.commits(tip, new)}
        base = self.shell.attempt(f"git -C {self.folder} merge-base HEAD {other}")[1].strip()
        # A tip that was given earlier cannot have got `base` as a parent.
        earlier = self.heads[:self.heads.index(base)] if base in self.heads else []
        return bool(base) and self.sees(base) and not (
            {*rebased, *earlier} & {*self.commits(f"HEAD...{other}")}) and (
            not is_rebase or self.contains("HEAD", other) and not self.commits("--merges HEAD", other) or
            self.commits("HEAD", other) == self.commits("HEAD", other, *sum(self.offered.values(), [])))

    def moved_host_branches(self):
        is_there = self.start in self.refs("refs/remotes/host/")
        return [f"host/{self.start}"] * 2 * (is_there and not self.contains("HEAD", f"host/{self.start}"))

    def moved_base(self):
        """The files that the clone would have without its pending work."""
        head = self.head()
        command = f"git -C {self.folder} merge-base HEAD {' '.join(sorted(self.known))}"
        anchor = head if head in self.known else self.shell.attempt(command)[1].strip()
        if not anchor:
            raise NoTwin("a history of its own")
        if self.branch() == self.start and self.host.contains(self.given, anchor) and (
                anchor not in {*self.heads, *self.landed}):
            anchor = self.given  # to drop the host's commits is work
        return self.base_on(anchor), anchor

    def base_on(self, commit):
        """The person's edits stay in it, as far as they merge. As at a checkout, each file goes by itself."""
        host = self.host
        changes = host.changes(self.base_commit, commit)
        moved = host.overlay(self.base, changes)
        edited = changes and {*changes} & {*host.changes(self.base_commit, self.base)}
        if not edited:
            return moved
        try:
            merged = host.merge(self.base_commit, *(host.with_paths(self.base_commit, side, edited)
                                                    for side in (self.base, commit)))
        except Conflict as conflict:
            merged, paths = conflict.tree_and_paths()
            edited -= {path.partition("~")[0] for path in paths}
        return host.with_paths(moved, merged, edited)

    def land(self, ref, tip, target, outcomes):
        """The branch that gets these commits, and its new tip."""
        host, old = self.host, self.host.refs("refs/heads/").get(target)
        sent = self.sent_to.get((ref, target), [])
        given = self.offered.get(target, [])
        if not old:
            outcomes.add("new branch")
            return target, tip
        builds_on_it = given and host.contains(tip, given[-1]) and not host.contains(self.given, old)
        if not (sent or old == tip or builds_on_it or target in self.had | {"review"}):
            outcomes.add("name taken")
            return None, tip
        without = sent + given + [self.given] * (target != ref and host.contains(tip, self.given))
        agreed = self.agreed.get(target) or (given[0] if given and not sent else None)
        if target != ref:
            agreed = self.named.get((ref, self.given))
        if agreed and not host.contains(tip, agreed) and not host.contains(
                tip, self.forms.get((agreed, target), agreed)):
            return self.land_rewritten(agreed, tip, target, old, without, outcomes)
        withdrawn = sorted({*without} - {*self.landed_in(old)})
        if host.contains(tip, old) and host.commits(tip, old) == host.commits(tip, old, *withdrawn):
            outcomes.add("fast-forward")
            return target, tip
        outcomes.add("rebased")
        options = "-X theirs" * self.goes_on_from_saved(ref, tip, old)
        return target, host.rebase(old, [old, *host.forks(tip, without)], tip, options)

    def goes_on_from_saved(self, ref, tip, old):
        """Whether `old` is a commit of edits that were made on this same line of work."""
        return bool(old) and old == self.saved and (ref == "review" or (ref, self.given) in self.named or any(
            self.host.contains(tip, last) and not self.host.contains(self.given, last)
            for last in self.named.values()))

    def land_rewritten(self, agreed, tip, target, old, without, outcomes):
        """As a forced push would, if it takes off only what an apply has brought."""
        host = self.host
        dropped = host.commits(agreed, tip)
        if old == agreed and target not in self.had | {"review"}:
            outcomes.add("replaced")
            return target, tip
        if any(host.contains(old, commit) for commit in {*dropped} - self.brought):
            outcomes.add("rewrite kept apart")
            return None, tip
        form = self.forms.get((agreed, target), agreed)
        if host.contains(old, form) or {*dropped} & {*host.commits(old, tip)}:
            is_shared = target == self.start and len(host.git(
                f"for-each-ref --contains {old}~{len(dropped) - 1} refs/heads refs/tags").splitlines()) > 1
            if old != form or is_shared or host.commits(f"--merges {agreed}", tip):
                raise NoTwin("rewrite of applied commits")
            outcomes.add("replaced")
            old = host.git(f"rev-parse {old}~{len(dropped)}")
            if host.contains(tip, old):
                return target, tip
        return target, host.rebase(old, [old, *host.forks(tip, without)], tip)

    def save_edits(self, onto, edits, was_saved):
        """One more commit, for --branch. Edits that were saved before are the older ones."""
        host, head = self.host, self.head()
        tree = (host.merge_favouring(head, onto, edits, "theirs") if was_saved else
                host.merge(head, onto, edits))
        return onto if not host.changes(onto, tree) else host.git(
            f"commit-tree -m Uncommitted -p {onto} {tree}^{{tree}}")

    def has_moved(self, name, tip):
        """Whether a branch has got commits that have come back already, on another branch."""
        if name == self.start:
            return self.host.commits(tip, *self.offered[name], *self.sent.get(name, []))
        return tip not in self.sent.get(name, []) and self.host.commits(
            tip, *sum(self.offered.values(), []), *self.followed)

    def plan_apply(self, other_target, has_commits, seen, outcomes):
        """Raises Conflict, or returns a function that makes the changes."""
        host, current, checked_out = self.host, self.branch(), self.host.branch()
        updates, sent, kept = {}, {}, []
        branches = self.refs("refs/heads/")
        base, anchor = self.moved_base()
        work, head, files = host.tree_of(self.folder), branches[current], host.tree_of(host.folder)
        committed = host.overlay(base, host.changes(anchor, head))
        # The person's own edits stay out, but for those to a file that the commits change.
        touched = {*host.changes(base, work)} | {
            path for path in host.changes(anchor, head) if not (self.folder / path).is_dir()}
        edits = host.with_paths(head, work, touched)
        saves_edits = other_target not in ("", checked_out) and host.changes(head, edits)
        has_work = has_commits or work != committed
        for name, tip in branches.items():
            target = other_target if other_target and name == current else name
            if self.own_commits(tip) or target != name and (
                    saves_edits or has_work and tip != self.given) or (
                    self.has_moved(name, tip) and (name == self.start or has_work)):
                try:
                    target, new = self.land(name, tip, target, outcomes)
                except Conflict:
                    if not other_target or tip == head:
                        raise
                    target, new = None, tip
                if other_target and name == current and not target:
                    raise Refusal(f"the work cannot go to {other_target}")
                sent[name] = tip, target, new
                if saves_edits and name == current:
                    outcomes.add("edits saved")
                    new = self.save_edits(new, edits, self.goes_on_from_saved(
                        name, tip, host.refs("refs/heads/").get(other_target)))
                if target:
                    updates[f"refs/heads/{target}"] = new
                else:
                    kept.append(tip)
        for name, tag in self.refs("refs/tags/").items():
            if f"tags/{name}" not in self.sent:
                outcomes.add("tag")
                updates[f"refs/tags/{name}"] = tag
                sent[f"tags/{name}"] = tag, None, tag
        for stash in self.new_stashes():
            outcomes.add("stash")
            kept.append(stash)
            sent[f"stash/{stash}"] = stash, None, stash
        updates.update({f"refs/heads/ringfort/{self.name}-{tip}": tip for tip in kept})

        old_head = host.head()
        new_head = updates.get(f"refs/heads/{checked_out}", old_head)
        goes_aside = other_target not in ("", checked_out) and current in sent
        if goes_aside:
            committed = work
        if any(tip == head and target == checked_out for tip, target, _ in sent.values()):
            is_written = True
            # The edits that the sandbox was given are on both sides, and so belong in the base.
            # Those that --branch has saved were never in the person's files.
            shared = touched - ({*host.changes(anchor, head)} & self.saved_paths.get(self.given, set()))
            if checked_out != self.start:  # nor has the person taken back those that stay on another branch
                shared = shared - ({*host.changes(anchor, head)} - {*host.changes(old_head, files)})
            answers = self.merge_over_commits(
                host.files_of(head), host.with_paths(host.files_of(head), work, touched),
                host.with_paths(host.files_of(old_head), self.base_on(old_head), shared), new_head, files)
        else:
            is_written = new_head == old_head and not goes_aside and (
                head == self.given or head in self.brought & {*self.landed_in(old_head)} or
                host.contains(old_head, head))
            if new_head != old_head:
                answers = self.merge_over_commits(work, work, host.files_of(old_head), new_head, files)
            else:
                answers = host.merge_files(committed, files, work) if is_written else [files]
        new_files = host.pick(answers, seen)
        new_base = work if is_written or goes_aside else self.base_on(head)
        if not is_written and (current in sent or head in self.sent.get(current, [])):
            # The branch has these files as they are, so they are pending no longer.
            committed, new_base = (
                host.with_paths(tree, work, {*host.changes(tree, work)} - {*host.changes(head, work)})
                for tree in (committed, new_base))
        if work != committed:
            outcomes.add("edits applied" if is_written else "edits stay inside")
        self.brings = bool(sent) or is_written and work != committed
        self.keeps_edits = not is_written and work != committed
        index = host.git("write-tree") if new_head != old_head else None
        new_index = index and host.merge_index(old_head, index, new_head, files)
        if new_head != old_head and files != host.overlay(files, host.changes(files, old_head)):
            outcomes.add("the person's edits stay")

        def finish():
            for tip, target, new in sent.values():
                if target:
                    self.agreed[target] = tip
                    self.brought.update(self.own_commits(tip), host.commits(
                        new, *self.known, *host.refs("refs/heads/").values()))
            for ref, tip in updates.items():
                host.git(f"update-ref {ref} {tip}")
            if new_files != files:
                host.write(host.folder, new_files)
            if new_index != index:
                host.git(f"read-tree --reset {new_index}")
            for ref, (tip, target, new) in sent.items():
                self.sent.setdefault(ref, []).append(tip)
                self.sent_to.setdefault((ref, target), []).append(tip)
                if target and target == other_target:
                    self.named = {(ref, self.given): tip}
                self.forms[tip, target] = new
                if tip not in self.landed or target and (new != tip or not self.landed[tip][0]):
                    self.landed[tip] = target, new
                self.known.add(tip)
            if saves_edits:
                self.saved = updates.get(f"refs/heads/{other_target}")
                self.saved_paths.setdefault(self.given, set()).update({*host.changes(head, work)} & touched)
            self.base, self.base_commit = new_base, head
        return finish

    def merge_over_commits(self, head, work, base, new_head, files):
        """As when each side stashes its edits, gets the new commits, and pops them."""
        host = self.host
        return [answer for own in host.merge_files(head, host.files_of(new_head), work) for answer in (
            [own] if isinstance(own, Conflict) else host.merge_files(base, files, own))]

    def landed_in(self, tip):
        """The applied tips that the host's commit `tip` has, in whatever form."""
        return [sent for sent, (target, new) in self.landed.items()
                if target and self.host.contains(tip, new)]

    def follow(self):
        """At the start of a run: HEAD moves to the host's, and so does each file that has no pending edit.

        As after `git pull --autostash`, a change to a file that the move changes too is no longer staged.
        """
        host, head = self.host, self.head()
        target, landed = self.landed.get(head if head in self.brought - {self.given} else "", (None, None))
        if self.has_unapplied_refs() or self.new_stashes():
            return False
        if target and not host.contains(host.head(), landed) and any(
                host.contains(tip, landed) for name, tip in host.refs("refs/heads/").items()
                if "ringfort/" not in name):
            return False
        if self.branch() == self.start and self.has_moved(self.start, head):
            return False
        base, _ = self.moved_base()
        files, onto = host.tree_of(host.folder), host.head()
        edits = host.changes(base, host.tree_of(self.folder))
        if onto != self.given and {*edits} & {*host.changes(base, files)}:
            return False
        self.fetch()
        staged = {path: line for path, line in host.changes(head, self.git("write-tree")).items()
                  if path in edits or path not in host.changes(head, onto)}
        self.base = host.with_paths(files, base, edits)
        host.write(self.folder, host.overlay(files, edits))
        if host.branch() != self.start or self.branch() in self.had or (
                head != self.given and landed != onto):
            self.switch()
        self.move_head(onto, host.overlay(onto, staged))
        self.followed = {*self.known}
        return True

    def switch(self):
        self.git(f"symbolic-ref HEAD refs/heads/{self.host.branch()}")

    def new_stashes(self):
        stashes = self.git("stash list --format=%H").split() if self.has_stash() else []
        return [stash for stash in stashes if stash not in self.landed]

    def has_unapplied_refs(self):
        return self.own_commits("--branches") or any(
            f"tags/{name}" not in self.sent for name in self.refs("refs/tags/"))

    def move_head(self, commit, index):
        self.shell.ask(f"cd {self.folder}; git update-ref HEAD {commit} && git read-tree --reset {index}")
        self.start = self.host.branch()
        self.base_commit = self.given = self.host.head()
        if self.branch() == self.start:
            self.agreed[self.start] = self.given

    def as_seen(self, onto, without):
        """What a rebase leaves out. Without the history, it knows only the patches from tip to tip."""
        host = self.host
        forks = host.forks(self.head(), without)
        if self.has_history:
            return [onto, *forks]
        seen = fork = forks[0]
        for tip in dict.fromkeys(self.heads):
            if host.contains(onto, tip) and not host.contains(fork, tip):
                seen = host.git(f"commit-tree -m seen -p {seen} {tip}^{{tree}}")
        return [seen, *forks, *(tip for tip in self.landed_in(onto) if not self.commits(tip, "--branches"))]

    def command_to_bring(self, onto, without):
        """A branch with a merge among its commits gets another."""
        has_merges = self.host.commits(f"--merges {self.head()}", *without)
        return (f"merge --autostash -m Merge {onto}" if has_merges else
                f"rebase --autostash --onto {onto} {self.host.upstream(self.as_seen(onto, without))}")

    def plan_sync(self, outcomes):
        """The table of docs/sync.md. Raises Refusal, or returns a function that may raise Conflict."""
        host, head, current = self.host, self.head(), self.branch()
        tips, own, onto = host.refs("refs/heads/"), self.refs("refs/heads/"), host.head()
        self.fetch(only_remote=True)
        if (self.git_dir() / "MERGE_HEAD").exists():
            raise Refusal("a merge is under way")
        without = [tip for tip in self.offered[self.start] if tip in self.heads or not self.landed_in(tip)]
        without += self.offered[host.branch()] + self.landed_in(onto)
        if not self.has_history:
            without += [tip for earlier in dict.fromkeys(self.heads) for tip in self.landed_in(earlier)]
        if not self.has_history and not any(host.contains(head, tip) for tip in without):
            raise NoTwin("sync of an amended first commit")
        commits = host.commits(head, *without)
        switches = current != host.branch() and (
            current == self.start or self.has_history and current in self.had)
        if switches and (current != self.start or host.commits(head, *self.heads, *self.landed_in(onto)) or
                         self.own_commits(own.get(host.branch(), onto))):
            if self.has_history and current in tips:
                outcomes.add("sync on another branch")
                return lambda seen: self.sync_elsewhere(tips[current])
            if current in tips:
                raise Refusal("switch back")
            switches = False
        others = [tips[name] for name in self.had if self.has_history and name in tips and
                  name not in {target for target, _ in self.landed.values()}]
        line = f"--first-parent {head}"
        if others and commits and not host.contains(head, onto) and (
                host.commits(line, *without) != host.commits(line, *without, *others)):
            raise Refusal("another of your branches")
        return lambda seen: self.sync(without, switches, seen, outcomes)

    def sync_elsewhere(self, onto):
        if self.host.contains(self.head(), onto):
            return
        command = self.command_to_bring(onto, self.offered[self.branch()])
        status, said = self.shell.attempt(
            f"cd {self.folder}; git {command} && git diff --quiet --diff-filter=U")
        if status:
            self.resolving = "resolve ."
            raise Conflict(said)

    def merge_in(self, fork, onto):
        """Without the history, a tip that the host has gone back to may be new to the sandbox."""
        host, head = self.host, self.head()
        has_it = host.contains(head, onto)
        if has_it and (self.has_history or onto in {*self.heads[:-1], *self.landed}):
            return head
        tree = head if has_it else host.merge(fork, head, onto)
        return host.git(f"commit-tree -m Merge -p {head} -p {onto} {tree}^{{tree}}")

    def merge_edits(self, fork, new_head, base, work, files):
        """As an autostash would, with the person's edits, then and now, on top of the sandbox's commits."""
        host = self.host
        fork, head, onto, new_head = map(host.files_of, (fork, self.head(), host.head(), new_head))
        changed = {*host.changes(fork, head)}
        if saved := changed & self.saved_paths.get(self.given, set()):  # the person never had those edits
            without = host.merge_files(head, host.with_paths(head, base, saved),
                                       host.with_paths(head, fork, saved))[-1]
            base = host.with_paths(base, without.tree_and_paths()[0] if paths_in(without) else without, saved)
            base = host.with_paths(base, fork, paths_in(without) & saved)
        given = {*host.changes(fork, base)}
        # The commits may hold an edit that the person has since taken back, and that is an edit too.
        shared = given & changed
        if shared:
            shared -= paths_in(host.merge_files(base, head, files)[-1]) - {*host.changes(head, work)}
        # Where the person's edits conflict with the commits, the agent's own may have resolved that.
        clashing = paths_in(host.merge_files(onto, files, new_head)[0])
        if clashing and clashing & host.renamed(fork, onto):  # the sandbox has it under the old name
            return host.merge_files(base, work, files)
        shared |= clashing
        after = host.merge_files(onto, host.with_paths(files, onto, shared), new_head)[0]
        if isinstance(after, Conflict) or any(
                path.startswith(f"{other}/") or other.startswith(f"{path}/")
                for path in shared for other in host.changes(onto, files)):
            return host.merge_files(base, work, files)
        answers = host.merge_files(host.with_paths(head, base, given - changed | shared), work,
                                   host.with_paths(after, files, shared))
        if missing := deleted_and_edited(answers[0]):
            # Half of a rename may be committed, which only a merge of all the work sees.
            whole = host.merge_files(base, work, files)
            return whole if deleted_and_edited(whole[0]) < missing else answers
        return answers

    def sync(self, without, switches, seen, outcomes):
        """Leaves a conflict in the clone."""
        host, head, onto = self.host, self.head(), self.host.head()
        fork, own = self.git(f"merge-base {head} {' '.join(without)}"), host.commits(head, *without)
        files, work = host.tree_of(host.folder), host.tree_of(self.folder)
        base = self.base_on(fork)
        try:
            if not own:
                new_head = onto
                outcomes.add("sync switched" if switches else "sync moved")
            elif host.commits(f"--merges {head}", *without):
                outcomes.add("sync merged")
                new_head = self.merge_in(fork, onto)
            elif host.contains(head, onto) and host.commits(head, onto) == own:
                new_head = head
            else:
                new_head = host.rebase(onto, self.as_seen(onto, without), head)
                outcomes.add("sync rebased")
        except Conflict:
            # The person's edits make way for the person's commits.
            cleared = {*host.changes(fork, onto)} - {*host.changes(base, work), *host.changes(fork, head)}
            host.write(self.folder, host.with_paths(work, head, cleared))
            self.base, self.base_commit = host.with_paths(base, head, cleared), fork
            is_on_branch = self.branch() == host.branch()
            _, said = self.shell.attempt(f"git -C {self.folder} {self.command_to_bring(onto, without)}")
            if is_on_branch and "CONFLICT" in said:
                self.agreed[host.branch()] = onto
            self.resolving = "resolve ."
            raise
        self.fetch(is_sync=True)
        staged = self.git("write-tree")
        try:
            index = host.merge(head, staged, new_head)
        except Conflict:
            try:
                index = host.merge_favouring(head, new_head, staged, "theirs")
            except Conflict:
                raise NoTwin("sync with staged edits in conflict")
        try:
            merged, conflict = host.pick(self.merge_edits(fork, new_head, base, work, files), seen), None
        except Conflict as found:
            (merged, paths), conflict = found.tree_and_paths(), found
            if not found.kinds() <= {"content", "add/add", "modify/delete", "distinct types"}:
                raise NoTwin("sync with a file against a folder", 1)
            renamed = host.renamed(base, files) | host.renamed(base, work)
            if "add/add" in found.kinds() and renamed & {*paths}:
                raise NoTwin("sync with a rename onto a new file", 1)
            self.unmerged = sorted({path.partition("~")[0] for path in paths})
            self.resolving = "; ".join(f"rm -f {path} {path}~*; printf resolved-{path} > {path};"
                                       f"git reset -q -- {path}" for path in self.unmerged)
        host.write(self.folder, merged)
        if switches:
            self.switch()
        self.move_head(new_head, index)
        if switches:
            self.fetch(is_sync=True)
        self.base = files
        if conflict:
            outcomes.add("sync marked edits")
            raise conflict


class Twin:
    """The person's repository, with its submodule if it has one, and the same for each sandbox."""

    def __init__(self, shell, case):
        self.shell, self.case = shell, case
        shell.ask(FUNCTIONS + "git config --global lfs.storage ~/lfs")
        shell.ask(case.setup())
        self.paths = ["", "lib"] if case.feature == "submodule" else [""]
        self.hosts = [Host(shell, shell.home / "proj" / path) for path in self.paths]
        self.clones = {}
        self.has_conflict = False
        self.is_stuck = False  # the last apply found only edits that have to stay inside

    def folder(self, name):
        return self.shell.home / (name or "proj")

    def clone(self, name):
        self.clones[name] = [Clone(host, self.folder(name) / path, name, self.case.has_history)
                             for host, path in zip(self.hosts, self.paths)]
        if os.path.exists(self.folder(name) / ".gitmodules"):
            self.clones[name][0].git("submodule -q init")

    def apply(self, name, target, seen, outcomes):
        reached = [set() for _ in self.paths]
        top = self.clones[name][0]
        has_commits = any(clone.has_unapplied_refs() or clone.new_stashes() for clone in self.clones[name])
        try:
            plans = [clone.plan_apply(target, has_commits, Seen(seen.status, seen.folder / path), own)
                     for clone, path, own in zip(self.clones[name], self.paths, reached)]
        except Conflict as conflict:
            self.has_conflict = str(conflict)
            return
        if any("rebased" in own for own in reached[1:]) and top.git(
                f"rev-list --branches --not {' '.join(top.known)} -- lib"):
            raise NoTwin("both sides moved a submodule")
        self.has_conflict = False
        self.is_stuck = any(clone.keeps_edits for clone in self.clones[name]) and not any(
            clone.brings for clone in self.clones[name])
        outcomes.update(*reached)
        for finish in plans:
            finish()

    def sync(self, name, seen, outcomes):
        """Returns the line that resolves its conflicts, or raises Refusal."""
        self.has_conflict = False
        plans = [clone.plan_sync(outcomes) for clone in self.clones[name]]
        lines = []
        for clone, path, plan in zip(self.clones[name], self.paths, plans):
            clone.unmerged = []
            try:
                plan(Seen(seen.status, seen.folder / path))
            except Conflict as conflict:
                self.has_conflict = str(conflict)
                if len(self.paths) > 1 and not clone.unmerged:
                    raise NoTwin("sync in conflict, with a submodule", 1)
                lines.append(f"(cd ./{path}; {clone.resolving})")
        return "; ".join(lines)

    def unmerged(self, name):
        return sorted(os.path.join(prefix, path) for clone, prefix in zip(self.clones[name], self.paths)
                      for path in clone.unmerged)
