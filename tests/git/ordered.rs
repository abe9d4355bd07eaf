//! Series that are ordered by number, `number fix`, `number release`, and series in branch names.

use serde_json::json;

use crate::support::*;

/// A node whose base holds `files`, and the settings that `init` writes for them.
fn initialised(world: &World, files: &[&str]) -> Machine {
    let work = world.node("studio");
    files.iter().for_each(|file| work.write(file, ""));
    work.sh("meshctl init; git add -A; git commit -qm project; git push -q").ok();
    work
}

fn files_on_base(work: &Machine, folder: &str) -> Vec<String> {
    work.git(&format!("ls-tree -r --name-only origin/main:{folder}")).lines().map(str::to_owned).collect()
}

#[test]
fn init_marks_each_tools_migrations() {
    let cases: [(&[&str], &str); 7] = [
        (&["db/00001_a.sql"], "db/{n}_*.sql"),
        (&["db/20240101120000_a.sql"], "db/{n}_*.sql"),
        (&["migrations/000001_a.up.sql", "migrations/000001_a.down.sql"], "migrations/{n}_*.sql"),
        (&["migrations/20240101120000_a.sql"], "migrations/{n}_*.sql"),
        (&["db/migrate/20240101120000_a.rb", "posts/20240101_a.md"], "db/migrate/{n}_*.rb"),
        (&["drizzle/0000_a.sql", "drizzle/meta/0000_snapshot.json"], "drizzle/{n}_*.sql"),
        (&["core/db/V1__a.sql", "core/db/V3__c.sql", "shop/db/V2__b.sql"], "{core/db,shop/db}/V{n}__*.sql"),
    ];
    for (files, pattern) in cases {
        let work = World::new().machine("studio");
        files.iter().for_each(|file| work.write(file, ""));
        let series = work.ctl("init").json()["series"].clone();
        assert_eq!(json!([each(&series, "pattern"), series[0]["ordered"]]), json!([[pattern], true]));
        assert_eq!(work.ctl("init").json()["changed"], false);
    }
}

#[test]
fn a_reservation_that_lands_late_is_refused_and_renumbered_with_its_references() {
    let work = initialised(&World::new(), &["db/0007_a.sql"]);
    assert_eq!(work.ctl("number next migration --count 2").ok().out, "0008\n0009\n");
    work.branch_with("late", &["db/0008_b.up.sql", "db/0008_b.down.sql"]);
    work.write("NOTES.md", "Run db/0008_b.up.sql, not 10008_b.\r\n");
    work.commit().ok();
    work.lands(&[("db/0009_c.sql", "")]);

    let refused = work.ctl("land late").json_exits(3);
    assert_eq!(json!([refused["outcome"], refused["faults"][0]["highest"]]), json!(["out_of_order", "db/0009_c.sql"]));
    work.sh("meshctl setup git; git checkout -q late; git merge -q --no-edit origin/main").ok();
    work.sh("echo more >> db/0008_b.up.sql; git commit -qam more").exits(1).says("does not sort after");

    let fixed = work.ctl("number fix").json();
    assert_eq!(each(&fixed["renamed"], "to"), ["db/0010_b.down.sql", "db/0010_b.up.sql"]);
    assert_eq!(work.sh("git commit -qm fix; cat NOTES.md").ok().out, "Run db/0010_b.up.sql, not 10008_b.\r\n");
    work.ctl("land").ok();
    assert_eq!(work.ctl("number list migration").json()["series"][0]["reservations"], json!([]));
}

#[test]
fn a_late_timestamp_gets_the_present_time_and_a_future_one_is_still_passed() {
    for (landed, least) in [("20240303000000", "2025"), ("20990101235959", "20990102000000")] {
        let work = initialised(&World::new(), &["db/migrate/20240101000000_a.rb"]);
        work.branch_with("late", &["db/migrate/20240202000000_b.rb", "db/migrate/20240202000001_c.rb"]);
        work.lands(&[(&format!("db/migrate/{landed}_x.rb"), "")]);
        work.ctl("land late").exits(3);
        work.ctl("land late --fix").ok().says("renamed");

        let files = files_on_base(&work, "db/migrate");
        assert_eq!(files.iter().map(|file| &file[15..]).collect::<Vec<_>>(), ["a.rb", "x.rb", "b.rb", "c.rb"]);
        assert!(files[2].as_str() >= least, "{files:?}");
    }
}

#[test]
fn flyway_folders_share_their_versions_and_an_undo_script_moves_along() {
    let work = initialised(&World::new(), &["core/db/V1__a.sql", "shop/db/V2__b.sql"]);
    work.branch_with("ours", &["core/db/V3__c.sql", "core/db/U3__c.sql"]);
    work.lands(&[("shop/db/V3__d.sql", "")]);
    work.ctl("land ours").exits(3);
    work.ctl("land ours --fix").ok();
    assert_eq!(files_on_base(&work, "core/db"), ["U4__c.sql", "V1__a.sql", "V4__c.sql"]);
}

#[test]
fn a_generated_series_is_repaired_only_by_its_own_command() {
    let work = initialised(&World::new(), &["drizzle/0000_a.sql", "drizzle/meta/_journal.json"]);
    work.branch_with("ours", &["drizzle/0001_b.sql"]);
    work.lands(&[("drizzle/0001_c.sql", "")]);
    work.ctl("land ours --fix").exits(3).says("_journal.json").says("regenerate");

    let with_command =
        |line: &str| work.sh(&format!("git checkout -q .; echo \"regenerate = '{line}'\" >> .mesh.toml")).ok();
    with_command("true");
    assert_eq!(work.ctl("land ours --fix").json_exits(3)["outcome"], "out_of_order");
    with_command(r"mv \$MESH_ENTRIES drizzle/\${MESH_NUMBER}_b.sql; echo 2 > drizzle/meta/_journal.json");
    assert_eq!(work.ctl("land ours --fix").json()["fixed"]["edited"], json!(["drizzle/meta/_journal.json"]));
    assert_eq!(files_on_base(&work, "drizzle"), ["0000_a.sql", "0001_c.sql", "0003_b.sql", "meta/_journal.json"]);
}

#[test]
fn a_conflict_in_generated_files_lands_only_once_they_are_made_again() {
    let work = initialised(&World::new(), &["db/20240101120000_a.sql", "db/atlas.sum"]);
    work.git("checkout -q -b ours");
    work.write("db/20240103120000_b.sql", "");
    work.write("db/atlas.sum", "ours\n");
    work.commit().ok();
    work.sh("git checkout -q -b sum-only main; echo edited > db/atlas.sum; git commit -qam sum; git checkout -q main")
        .ok();
    work.lands(&[("db/20240102120000_c.sql", ""), ("db/atlas.sum", "theirs\n")]);

    let conflicts = |line: &str| assert_eq!(work.ctl(line).json_exits(3)["files"], json!(["db/atlas.sum"]), "{line}");
    let with_command =
        |line: &str| work.sh(&format!("git checkout -q .; echo \"regenerate = '{line}'\" >> .mesh.toml")).ok();
    conflicts("land ours --fix");
    with_command("touch db/other");
    conflicts("land ours --fix");
    with_command("ls db > db/atlas.sum");
    conflicts("land ours");
    conflicts("land sum-only --fix");

    work.ctl("land ours --fix").ok();
    assert_eq!(work.git("show origin/main:db/atlas.sum"), files_on_base(&work, "db").join("\n"));
    assert_eq!(files_on_base(&work, "db").len(), 4);
}

#[test]
fn a_decision_record_gets_a_new_number_and_heading_while_the_landed_one_stays() {
    let work = initialised(&World::new(), &["docs/adr/0001-a.md"]);
    work.lands(&[("docs/adr/0002-theirs.md", "# 2. Theirs\n")]);
    work.write("docs/adr/0002-ours.md", "# 2. Ours\n");
    work.write("docs/adr/0001-a.md", "See 0002-ours.md\n");
    work.ctl("number fix adr").ok().says("0001-a.md has landed");
    assert_eq!(work.sh("cat docs/adr/*").ok().out, "See 0002-ours.md\n# 2. Theirs\n# 3. Ours\n");
    assert_eq!(work.git("diff --cached --name-only"), "docs/adr/0003-ours.md");
}

#[test]
fn an_unmarked_series_of_migrations_is_pointed_out_until_it_says_either_way() {
    let work = World::new().node("studio");
    let unmarked = "[series.db]\npattern = \"db/{n}_*.sql\"\n";
    work.lands(&[(".mesh.toml", unmarked), ("db/0001_a.sql", "")]);
    work.ctl("number next db").ok().says("looks like migrations");
    work.ctl("doctor").run().says("looks like migrations");
    assert_eq!(work.ctl("init").json()["series"][0]["ordered"], true);

    work.write(".mesh.toml", format!("{unmarked}ordered = false\n"));
    assert_eq!(work.ctl("number next db").json()["looks_ordered"], false);
}

#[test]
fn a_released_number_leaves_the_board_and_is_never_given_again() {
    let work = World::new().node("studio");
    work.declare_adrs();
    work.by("first", "number next adr").ok();
    work.git("worktree add -q ../elsewhere");
    work.sh("cp .mesh.toml ../elsewhere; cd ../elsewhere; meshctl --session second number release adr 1")
        .exits(1)
        .says("reserved by first");
    work.by("first", "number release adr 0001").ok().says("released: adr 0001");
    work.by("first", "number release adr 1").exits(1).says("not reserved");
    assert_eq!(work.board()["numbers"], json!([]));

    work.kill();
    work.by("second", "number take adr 1").exits(3);
    assert_eq!(work.next_adr(), "0002");
}

#[test]
fn one_series_covers_folders_and_branch_names() {
    let world = World::new();
    let work = initialised(&world, &["specs/002-start/spec.md"]);
    world.machine("other").sh("git push -q origin main:003-login").ok();
    work.sh("git fetch -q; git checkout -q -b 003-search").ok();
    work.ctl("number check").exits(3).says("003-search shares spec 003").says("origin/003-login");

    assert_eq!(work.ctl("number next spec").ok().out, "004\n");
    work.git("branch -m 004-search");
    work.write("specs/004-search/spec.md", "");
    work.ctl("number check").ok();
    assert_eq!(work.ctl("number list spec").json()["series"][0]["duplicates"], json!([]));
}

#[test]
fn regenerating_needs_our_entries_committed_and_new_ones_in_their_place() {
    let work = initialised(&World::new(), &["drizzle/0000_a.sql", "drizzle/meta/_journal.json"]);
    work.sh("echo \"regenerate = 'rm \\$MESH_ENTRIES'\" >> .mesh.toml").ok();
    work.lands(&[("drizzle/0001_c.sql", "")]);
    work.git("checkout -q -b ours");
    work.write("drizzle/0001_b.sql", "by hand");
    work.ctl("number fix").exits(3).says("0001_b.sql is not committed");

    work.commit().ok();
    work.ctl("land --fix").exits(3).says("wrote no entry in its place");
    assert_eq!(files_on_base(&work, "drizzle"), ["0000_a.sql", "0001_c.sql", "meta/_journal.json"]);
    assert_eq!(work.ctl("number list migration").json()["series"][0]["reservations"], json!([]));
}

#[test]
fn a_landed_entry_is_never_applied_again_under_another_number() {
    let work = initialised(&World::new(), &["db/0001_a.sql"]);
    work.lands(&[("db/0003_b.sql", "insert")]);
    work.sh("git checkout -q -b moved; git mv db/0003_b.sql db/0004_b.sql; git commit -qm moved").ok();
    assert_eq!(work.ctl("land").json_exits(3)["faults"][0]["kind"], "renumbered");
    work.ctl("land --fix").exits(3).says("give it its old name");

    work.sh("git checkout -q -b again main; cp db/0003_b.sql db/0002_b.sql; git add db; git commit -qm again").ok();
    work.ctl("land --fix").exits(3).says("has landed already, as db/0003_b.sql");
}

#[test]
fn a_version_that_the_pattern_misses_is_a_gap_which_strict_refuses() {
    let work = initialised(&World::new(), &["db/V1__a.sql", "db/V3__c.sql"]);
    work.branch_with("hotfix", &["db/V2.1__b.sql", "db/R__views.sql"]);
    work.sh("(echo 'strict = true'; git show HEAD:.mesh.toml) > .mesh.toml").ok();
    work.ctl("land").exits(4).says("V2.1__b.sql was not checked");
    work.git("checkout -q .mesh.toml");
    assert_eq!(list(&work.ctl("land").json()["gaps"]).len(), 1);
}

#[test]
fn a_repair_sets_rails_version_and_stages_no_untracked_note() {
    let work = initialised(&World::new(), &["db/migrate/20240101120000_a.rb"]);
    let schema = "ActiveRecord::Schema.define(version: 2024_03_01_120000) do\n";
    work.lands(&[("db/migrate/20240301120000_c.rb", ""), ("db/schema.rb", schema)]);
    work.write("db/migrate/20240201120000_b.rb", "");
    work.write("private.txt", "20240201120000_b\n");
    work.ctl("number fix").ok().says("private.txt is untracked");

    let staged = work.git("diff --cached --name-only");
    let (migration, rest) = staged.split_once("_b.rb\n").unwrap();
    assert_eq!(rest, "db/schema.rb");
    work.sh("tr -d _ < db/schema.rb").ok().says(migration.trim_start_matches("db/migrate/"));
}
