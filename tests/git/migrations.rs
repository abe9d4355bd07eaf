//! Django's and Alembic's own commands, on SQLite, judge what lands.

use serde_json::json;

use crate::support::*;

const DJANGO_SETTINGS: &str = r#"import os
SECRET_KEY = "test"
INSTALLED_APPS = ["shop", "users"]
DEFAULT_AUTO_FIELD = "django.db.models.AutoField"
DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": os.environ["HOME"] + "/django.db"}}
"#;
const DJANGO: &str = "PYTHONDONTWRITEBYTECODE=1 PYTHONPATH=. DJANGO_SETTINGS_MODULE=settings django-admin";
const ALEMBIC: &str = "PYTHONDONTWRITEBYTECODE=1 alembic";

fn django_project(world: &World) -> Option<Machine> {
    needs(world, &["django-admin"])?;
    let work = world.node("studio");
    work.write("settings.py", DJANGO_SETTINGS);
    work.sh("mkdir -p shop/models users/models; touch shop/__init__.py users/__init__.py").ok();
    // One module a model, so that branches do not conflict in the models themselves.
    let import_all = "import importlib, pkgutil\nfor m in pkgutil.iter_modules(__path__):\n    importlib.import_module(f'{__name__}.{m.name}')\n";
    ["shop", "users"].iter().for_each(|app| work.write(&format!("{app}/models/__init__.py"), import_all));
    add_model(&work, "shop", "first", "pass");
    add_model(&work, "users", "first", "pass");

    assert_eq!(each(&work.ctl("init").json()["series"], "kind"), ["django", "django"]);
    work.sh("git add -A; git commit -qm project; git push -q").ok();
    Some(work)
}

fn add_model(work: &Machine, app: &str, name: &str, body: &str) {
    work.write(
        &format!("{app}/models/{name}.py"),
        format!("from django.db import models\nclass M{name}(models.Model):\n    {body}\n"),
    );
    work.sh(&format!("{DJANGO} makemigrations {app} --name {name}")).ok();
}

fn alembic_project(world: &World) -> Option<Machine> {
    needs(world, &["alembic"])?;
    let work = world.node("studio");
    work.sh(&format!("{ALEMBIC} init db; {ALEMBIC} revision -m first")).ok();
    work.sh(r#"sed "s|^sqlalchemy.url.*|sqlalchemy.url = sqlite:///$HOME/alembic.db|" alembic.ini > new; mv new alembic.ini"#).ok();
    let series = &work.ctl("init").json()["series"][0];
    assert_eq!(json!([series["pattern"], series["kind"]]), json!(["db/versions/*.py", "alembic"]));
    work.sh("git add -A; git commit -qm project; git push -q").ok();
    Some(work)
}

/// Three branches each `add` a migration. One lands as it is, one after `number fix` and one with `land --fix`.
/// Then `migrate` runs on one database at every commit where the base came to rest.
fn three_branches_land(work: &Machine, add: impl Fn(&str), migrate: &str) {
    for branch in ["a", "b", "c"] {
        work.branch_with(branch, &[]);
        add(branch);
        work.commit().ok();
    }
    work.ctl("setup git").ok();
    let mut rests = vec![work.ctl("land a").json()["commit"].clone()];

    work.git("checkout -q b");
    assert_eq!(work.ctl("land").json_exits(3)["outcome"], "out_of_order");
    assert_eq!(work.ctl("number check").json_exits(3)["out_of_order"][0]["kind"], "heads");
    work.sh("git push -q origin b").exits(1).says("2 heads");
    work.ctl("number fix").exits(3).says("git merge origin/main");
    work.git("merge -q --no-edit origin/main");
    let planned = work.ctl("number fix --dry-run").json();
    assert_eq!(work.git("status --short"), "");
    let fixed = work.ctl("number fix").json();
    assert_eq!(json!([fixed["renamed"], fixed["edited"]]), json!([planned["renamed"], planned["edited"]]));
    work.sh("git diff --quiet; git commit -qm fix").ok();
    rests.push(work.ctl("land").json()["commit"].clone());

    rests.push(work.ctl("land c --fix").json()["commit"].clone());
    for commit in &rests {
        work.sh(&format!("git checkout -q {}; {migrate}", text(commit))).ok();
    }
    let touched = work.git(&format!("diff --name-status --diff-filter=a {} {}", text(&rests[0]), text(&rests[2])));
    assert_eq!(touched, "", "a landed file was changed");
}

#[test]
fn three_django_branches_land_and_migrate() {
    let Some(work) = django_project(&World::new()) else { return };
    let add = |name: &str| {
        add_model(&work, "shop", name, "pass");
        // A migration of the same name in another app, which depends on that one.
        add_model(&work, "users", name, &format!("item = models.ForeignKey('shop.M{name}', models.CASCADE)"));
    };
    three_branches_land(&work, add, &format!("{DJANGO} migrate; {DJANGO} makemigrations --check"));
    assert_eq!(work.sh(&format!("{DJANGO} showmigrations")).ok().out.matches("[X]").count(), 8);
}

#[test]
fn three_alembic_branches_land_and_upgrade() {
    let Some(work) = alembic_project(&World::new()) else { return };
    let add = |name: &str| drop(work.sh(&format!("{ALEMBIC} revision -m {name}; {ALEMBIC} revision -m more")).ok());
    three_branches_land(&work, add, &format!("{ALEMBIC} upgrade head"));
    assert_eq!(work.sh(&format!("{ALEMBIC} history")).ok().out.lines().count(), 7);
    work.ctl("number next migration").exits(1).says("no numbers");
}

#[test]
fn djangos_own_merge_resolves_two_leaves_and_the_bases_own_fault_refuses_nothing() {
    let Some(work) = django_project(&World::new()) else { return };
    for branch in ["a", "b"] {
        work.branch_with(branch, &[]);
        add_model(&work, "shop", branch, "pass");
        work.commit().ok();
    }
    work.sh("git merge -q --no-edit a; git push -q origin b:main").ok();

    work.branch_with("unrelated", &["notes.txt"]);
    work.ctl("number check").ok().says("on the base already");
    work.ctl("land").ok().says("on the base already");

    work.branch_with("merge", &[]);
    work.sh(&format!("{DJANGO} makemigrations --merge --noinput")).ok();
    work.commit().ok();
    work.ctl("land --check").arg(format!("{DJANGO} migrate")).ok();
    assert_eq!(work.ctl("number check").json()["out_of_order"], json!([]));
}

#[test]
fn a_labelled_alembic_branch_may_have_its_own_head_and_no_file_is_run() {
    let Some(work) = alembic_project(&World::new()) else { return };
    work.branch_with("reports", &[]);
    work.sh(&format!("{ALEMBIC} revision -m reports --head base --branch-label reports")).ok();
    work.commit().ok();
    work.ctl("land").ok();

    work.write("db/versions/computed.py", "open('ran', 'w')\nrevision = 'x'\ndown_revision = find()\n");
    work.ctl("number check").ok().says("incomplete").says("computed.py was not read");
    work.sh("test ! -e ran").ok();
}

#[test]
fn a_stacked_branch_follows_the_new_name_of_another_apps_migration() {
    let Some(work) = django_project(&World::new()) else { return };
    for branch in ["a", "b"] {
        work.branch_with(branch, &[]);
        add_model(&work, "shop", branch, "pass");
        work.commit().ok();
    }
    work.git("checkout -q -b c");
    add_model(&work, "users", "c", "item = models.ForeignKey('shop.Mb', models.CASCADE)");
    work.commit().ok();

    work.sh("meshctl land a; meshctl land b --fix").ok();
    work.ctl("land c").exits(3).says("shop.0002_b, which is now 0003_b");
    work.ctl("land c --fix --check").arg(format!("{DJANGO} migrate")).ok();
}

#[test]
fn a_new_app_is_pointed_out_until_init_finds_it() {
    let Some(work) = django_project(&World::new()) else { return };
    work.sh("cp -r users oauth2_login").ok();
    work.ctl("number check").ok().says("oauth2_login/migrations/0001_first.py was not checked");
    assert_eq!(list(&work.ctl("init").json()["series"]).len(), 3);
}

#[test]
fn an_alembic_history_that_a_repair_would_harm_is_left_to_a_person() {
    let Some(work) = alembic_project(&World::new()) else { return };
    let revision = |id: &str, parent: &str| format!("revision = '{id}'\ndown_revision = {parent}\n");
    work.git("rm -q db/versions/*.py");
    work.lands(&[("db/versions/a.py", &revision("a", "None")), ("db/versions/b.py", &revision("b", "'a'"))]);
    let cases = [
        ("before_landed", [("b", revision("b", "'x'")), ("x", revision("x", "'a'"))], "has landed"),
        ("cycle", [("x", revision("x", "'y'")), ("y", revision("y", "'x'"))], "cycle"),
        ("missing_parent", [("2027/x", revision("x", "'b'")), ("y", revision("y", "'x'"))], "another folder"),
    ];
    for (kind, files, words) in cases {
        work.branch_with(kind, &[]);
        files.iter().for_each(|(name, text)| work.write(&format!("db/versions/{name}.py"), text));
        work.commit().ok();
        assert_eq!(work.ctl("land").json_exits(3)["faults"][0]["kind"], kind);
        work.ctl("land --fix").exits(3).says(words);
    }
}
