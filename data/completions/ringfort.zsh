#compdef ringfort
# Completion for zsh. ringfort itself says what may come next, from its tables of options.
local -a earlier=("${(@Q)words[2,CURRENT-1]}") lines
if [[ $PREFIX == --*=* ]]; then
    earlier+=("${PREFIX%%=*}")
    compset -P 1 '*='
fi
lines=("${(@f)$(${~words[1]} complete "${earlier[@]}" "$PREFIX" 2>/dev/null)}")
case $lines[1] in
words)
    shift lines
    lines=("${(@)${(@)lines%$'\t'}/$'\t'/:}")
    _describe ringfort lines
    ;;
files) _files ;;
command*)
    local -i skipped=${lines[1]#command }
    shift $skipped words
    ((CURRENT -= skipped))
    _normal
    ;;
esac
