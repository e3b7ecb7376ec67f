witness() { echo "$1 $DANDORI_JOB ${DANDORI_TASK:-0} $DANDORI_ATTEMPT" >>witnesses || exit 9; }
witness began
number=$((DANDORI_JOB * 7 + ${DANDORI_TASK:-0}))
echo "output of $number"
# A detached child, which only dandori will end.
[ $((number % 20)) = 0 ] && { setsid sleep 3600 </dev/null >/dev/null 2>&1 & }
# Some are still running when a fault comes, and a few outlast it.
[ $((number % 20)) -lt 2 ] && sleep 0.1
[ $((number % 300)) = 0 ] && sleep 3
# More output than the database holds.
[ $((number % 100)) = 3 ] && printf '%20000s\n' long
# A failure, which is retried.
[ $((number % 50)) = 4 ] && [ "$DANDORI_ATTEMPT" = 1 ] && exit 1
witness ended
