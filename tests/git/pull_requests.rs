//! Landing on a protected branch, with the real `gh`.

use serde_json::json;

use super::forge::Forge;
use crate::support::*;

const URL: &str = "https://github.com/octo/shop/pull/1";

/// A branch of one commit, and a base that takes no push.
fn protected(world: &World, settings: &str) -> Option<(Machine, Forge)> {
    let mut work = world.node("studio");
    work.lands(&[(".mesh.toml", settings)]);
    let forge = Forge::serve(world, &mut work)?;
    work.origin_hook("update", "test $1 != refs/heads/main || { echo protected branch; exit 1; }");
    work.starts("feature/pay");
    work.commits("Take $(payments) @README.md\n\nBy card.", &[("pay.rs", "")]);
    Some((work, forge))
}

/// Squashes the branch onto the base inside the origin, as the forge's button does.
fn squash(work: &Machine, forge: &Forge) -> String {
    let commit = work.origin("commit-tree -p main -m squashed feature/pay^{tree}");
    work.origin(&format!("update-ref refs/heads/main {commit}"));
    let pull = &mut forge.state().pulls[0];
    (pull["state"], pull["merged_at"], pull["merge_commit_sha"]) =
        (json!("closed"), json!("2026-01-01T00:00:00Z"), json!(commit));
    commit
}

#[test]
fn a_pull_request_is_opened_once_and_updated_even_after_a_rebase_but_never_over_a_colleagues_commit() {
    let world = World::new();
    let Some((work, forge)) = protected(&world, "check = \"test ! -e bad\"\n") else { return };
    work.ctl("land").exits(1).says("protected branch").says("meshctl land --pr");
    let opened = work.ctl("land --pr").json();
    assert_eq!(json!([opened["outcome"], opened["url"], opened["opened"]]), json!(["pr_open", URL, true]));
    let pull = forge.state().pulls[0].clone();
    let wanted = json!(["octo:feature/pay", "main", "Take $(payments) @README.md", "By card."]);
    assert_eq!(json!([pull["head"], pull["base"], pull["title"], pull["body"]]), wanted);

    work.git("commit -q --amend -m reworded");
    work.ctl("land --pr").ok().says(&format!("updated: {URL}"));
    let pushed = work.git("rev-parse HEAD");
    work.commits("bad", &[("bad", "")]);
    assert_eq!(work.ctl("land --pr").json_exits(3)["outcome"], "check_failed");
    assert_eq!((work.origin("rev-parse feature/pay"), forge.state().pulls.len()), (pushed, 1));

    let theirs = work.origin("commit-tree -p feature/pay -m theirs feature/pay^{tree}");
    work.origin(&format!("update-ref refs/heads/feature/pay {theirs}"));
    work.git("reset -q --hard HEAD^");
    work.ctl("land --pr").exits(1).says("pull it first");
    assert_eq!(work.origin("rev-parse feature/pay"), theirs);
    work.ctl("land main --pr").exits(1).says("a branch other than the base");
}

#[test]
fn waiting_follows_it_through_rate_limits_and_outages_to_its_merge() {
    let world = World::new();
    let Some((work, forge)) = protected(&world, "[land]\npr = true\n") else { return };
    forge.state().loses_answer = true;
    let waiting = work.ctl("land --wait --json").spawn().until_it_says(URL);
    let limits =
        [(403, "X-RateLimit-Remaining: 0\r\nX-RateLimit-Reset: 1\r\n"), (429, "Retry-After: 1\r\n"), (503, "")];
    forge.state().faults.extend(limits.map(|(status, headers)| (status, headers.to_owned())));
    until(|| forge.state().faults.is_empty());

    let commit = squash(&work, &forge);
    let landed = waiting.wait().exited(0).says("HTTP 403").json();
    assert_eq!(json!([landed["outcome"], landed["commit"], landed["url"]]), json!(["landed", commit, URL]));
    assert_eq!(forge.state().pulls.len(), 1);
    assert_eq!(work.ctl("land").json()["outcome"], "already_landed");
}

#[test]
fn failing_checks_and_comments_are_handed_back_from_every_page_and_those_of_an_older_commit_do_not_count() {
    let world = World::new();
    let Some((work, forge)) = protected(&world, "[land]\npr = true\n") else { return };
    work.ctl("land").ok();
    let first = work.git("rev-parse HEAD");
    let conclusion =
        |n| [(7, "cancelled"), (130, "failure")].iter().find(|odd| odd.0 == n).map_or("success", |odd| odd.1);
    // The cancelled run has been started again, as run 147.
    let run = |n| json!({ "id": n, "name": format!("job {}", n % 140), "conclusion": conclusion(n) });
    let comment =
        |n| json!({ "user": { "login": "bo" }, "path": "pay.rs", "line": n, "body": "\u{1b}[2Jwhy?\nlanded: no" });
    forge.state().lists.extend([
        (format!("{first}/check-runs"), (0..150).map(run).collect()),
        (format!("{first}/status"), vec![json!({ "context": "ci/old", "state": "error", "description": "no disk" })]),
        ("comments".to_owned(), (0..250).map(comment).collect()),
    ]);

    let failed = work.ctl("land --wait").json_exits(3);
    assert_eq!(json!([failed["outcome"], list(&failed["comments"]).len()]), json!(["pr_checks_failed", 250]));
    assert_eq!(each(&failed["failed_checks"], "name"), ["ci/old", "job 130"]);
    let shown =
        work.ctl("land --wait").exits(3).says("no disk").says("comment by bo on pay.rs:3").says("  | landed: no");
    assert!(!shown.out.contains('\x1b'));

    work.commits("mend", &[("pay.rs", "mended")]);
    forge.state().pulls[0]["sha"] = json!(first);
    let mut waiting = work.ctl("land --wait").spawn().until_it_says(URL);
    forge.is_polled();
    assert!(!waiting.has_ended());
    let review = json!({ "user": null, "state": "CHANGES_REQUESTED", "commit_id": work.git("rev-parse HEAD"), "body": "Split it." });
    forge.state().lists.insert("reviews".into(), vec![review]);
    forge.state().pulls[0]["sha"] = json!(null);
    waiting.wait().exited(3).says("needs changes").says("Split it.");
}

#[test]
fn a_pull_request_that_does_not_land_is_never_reported_as_landed() {
    let world = World::new();
    let Some((work, forge)) = protected(&world, "[land]\npr = true\n") else { return };
    assert_eq!(work.ctl("land --wait --timeout 1s").json_exits(3)["outcome"], "pr_timed_out");
    let waiting = work.ctl("land --wait --timeout 10s --json").spawn().until_it_says(URL);
    forge.state().faults.push_back((403, "X-Secondary: yes\r\n".to_owned()));
    assert_eq!(waiting.wait().exited(3).says("try again in 60 s").json()["outcome"], "pr_timed_out");
    forge.state().pulls[0]["mergeable"] = json!(false);
    assert_eq!(work.ctl("land --wait").json_exits(3)["outcome"], "pr_conflict");
    forge.state().pulls[0]["mergeable"] = json!(true);

    let waiting = work.ctl("land --wait --json").spawn().until_it_says(URL);
    forge.state().pulls[0]["state"] = json!("closed");
    assert_eq!(waiting.wait().exited(3).json()["outcome"], "pr_closed");

    let waiting = work.ctl("land --wait").spawn().until_it_says("pull/2");
    let tip = work.git("rev-parse HEAD");
    forge.state().pulls[1]
        .as_object_mut()
        .unwrap()
        .extend([("merged_at".into(), json!("now")), ("merge_commit_sha".into(), json!(tip))]);
    waiting.wait().exited(1).says("origin/main lacks its commit");
}

#[test]
fn a_missing_gh_a_bad_login_and_a_refusal_are_named() {
    let world = World::new();
    let Some((work, forge)) = protected(&world, "") else { return };
    work.ctl("land --wait").exits(2).says("add --pr");
    work.ctl("land --pr").env("GH_TOKEN", "wrong").exits(1).says("Bad credentials").says("gh auth status");
    world
        .sh("mkdir few && ln -s $(command -v git) $(command -v sh) $(command -v git-upload-pack) $PWD/bin/meshctl few")
        .ok();
    work.ctl("land --pr").env("PATH", world.path("few")).exits(1).says("install the GitHub CLI");
    assert_eq!(work.origin("branch --list feature/pay"), "");

    forge.state().faults.extend([(403, String::new()), (429, "Retry-After: 3000\r\n".to_owned())]);
    assert_eq!(work.ctl("land --pr").json_exits(1)["error"]["code"], "forge_failed");
    work.ctl("land --pr").exits(1).says("try again in 50 min");
}

#[test]
fn a_branch_goes_to_the_users_fork_and_its_pull_request_to_the_base() {
    let world = World::new();
    let Some((work, forge)) = protected(&world, "") else { return };
    world.sh("git clone -q --bare origin.git ada/shop.git").ok();
    work.git("remote add fork git@github.com:ada/shop.git; git config remote.pushDefault fork");
    forge.state().repository = world.path("ada/shop.git");

    work.ctl("land --pr").ok().says(URL);
    assert_eq!(forge.state().pulls[0]["head"], "ada:feature/pay");
    assert_eq!(work.origin("branch --list feature/pay"), "");
}
