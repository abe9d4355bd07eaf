#!/bin/sh
# Makes the demo's origin, shop.git.
set -eu
git init -q "$DEMO/seed"
cd "$DEMO/seed"
mkdir -p src/billing docs/adr
echo 'sum the items' >src/billing/invoice.txt
echo '# Record decisions' >docs/adr/0001-record-decisions.md
printf '%s\n' 'currency = USD' 'language = en' 'theme = light' 'page size = 20' >settings.txt

cat >check.sh <<'END'
while [ -e "$DEMO/hold" ]; do sleep 0.1; done
sleep "$DEMO_SECONDS"
if grep -r FIXME src; then exit 1; fi
END

cat >.mesh.toml <<'END'
check = "sh check.sh"

[land]
parallel = 2

[series.adr]
pattern = "docs/adr/{n}-*.md"
END

git add .
git commit -qm 'Open the shop'
git clone -q --bare . "$DEMO/shop.git"
