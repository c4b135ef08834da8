# Reads "+ TICKET GROUP" and "- TICKET" until its host is gone, then ends the groups that are left.
trap '' HUP INT TERM
groups=
while read -r verb ticket group; do
  if [ "$verb" = + ]; then
    [ "$group" -gt 1 ] && [ "$group" -ne $$ ] && groups="$groups $ticket:$group"
  else
    kept=
    for entry in $groups; do [ "${entry%:*}" = "$ticket" ] || kept="$kept $entry"; done
    groups=$kept
  fi
done

# Forgets a group as soon as it is empty, since its number can be given out again.
signal() {
  kept=
  for entry in $groups; do kill -s "$1" -- "-${entry#*:}" && kept="$kept $entry"; done
  groups=$kept
  [ -n "$groups" ] || exit 0
}
pause() {
  for _ in "$@"; do signal 0; sleep 0.5 || sleep 1; done
}
pause 1 2 3 4
signal TERM
pause 1 2 3 4 5 6
signal KILL
