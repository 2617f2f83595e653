# shellcheck shell=bash
# Completion for bash. ringfort itself says what may come next, from its tables of options.
_ringfort() {
    local typed=${COMP_WORDS[COMP_CWORD]} words=() places=() lines i
    # bash makes words of their own of the = in --policy=FILE and the : in HOST:PORT.
    for ((i = 1; i < COMP_CWORD; i++)); do
        case ${COMP_WORDS[i]} in
        =) ;;
        :) ((i += 1)) ;;
        *) words+=("${COMP_WORDS[i]}") places+=("$i") ;;
        esac
    done
    places+=("$COMP_CWORD")
    [[ $typed == = ]] && typed=
    mapfile -t lines < <("${1/#\~\//$HOME/}" complete "${words[@]}" "$typed" 2>/dev/null)
    COMPREPLY=()
    case ${lines[0]:-} in
    words)
        lines=("${lines[@]:1}")
        COMPREPLY=("${lines[@]%%$'\t'*}")
        ;;
    files) compopt -o default ;;
    command*)
        if declare -F _command_offset >/dev/null; then
            _command_offset "${places[${lines[0]#command } - 1]}"
        else
            compopt -o default
        fi
        ;;
    esac
}
complete -F _ringfort ringfort
