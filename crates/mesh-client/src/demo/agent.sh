#!/bin/sh
# The demo's coding agent. What it does depends on the number of its task.
set -eu

write() {
    echo "Writing src/$1/$1.txt"
    mkdir -p "src/$1"
    echo "$2" >"src/$1/$1.txt"
    sleep "$DEMO_SECONDS"
}

case $MESH_TASK in
1) write search 'find items by name' ;;
2)
    if mkdir "$DEMO/limit-met" 2>/dev/null; then
        echo 'The usage limit is reached.'
        exit 75
    fi
    write reviews 'let buyers rate items'
    ;;
3)
    echo 'The task does not say where the money goes.'
    meshctl task ask 3 'Should a refund go to the card, or become shop credit?' >/dev/null
    ;;
4) write coupons 'FIXME: two coupons can add up to more than the price' ;;
esac
