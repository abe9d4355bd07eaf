use serde_json::Value;

use super::Ui;
use super::http::{Answer, request};
use crate::support::*;

impl Ui {
    fn get(&self, path: &str, headers: &[&str]) -> Answer {
        request(self.port, &format!("GET {path}"), headers, "").unwrap()
    }

    fn read(&self, name: &str) -> Answer {
        self.get(&format!("/{}/{name}", self.token), &["Host: 127.0.0.1"])
    }

    fn document(&self, name: &str) -> Value {
        serde_json::from_str(&self.read(name).body).unwrap()
    }
}

#[test]
fn nothing_is_served_without_the_token_or_to_another_host_or_origin() {
    let alone = World::new().node("alone");
    alone.claim("a", "src -m confidential");
    let (ui, other) = (Ui::start(alone.ctl("ui")), Ui::start(alone.ctl("ui")));
    let (host, token) = (&*format!("Host: 127.0.0.1:{}", ui.port), &ui.token);
    let board = format!("board/{}", text(&ui.document("repos")[0]["id"]));
    assert!(ui.read(&board).body.contains("confidential"));
    for name in ["", "main.js", "repos", &board] {
        let refuses = |path: &str, headers: &[&str], cause: &str| {
            let answer = ui.get(path, headers);
            assert!(answer.status == 403 && answer.body.contains(cause), "{path} {headers:?}: {answer:?}");
            assert!(!answer.body.contains(token) && !answer.head.contains(token));
        };
        refuses(&format!("/{name}"), &[host], "token");
        for wrong in ["", &token[..31], &format!("{token}0"), &other.token] {
            refuses(&format!("/{wrong}/{name}"), &[host], "token");
        }
        let path = format!("/{token}/{name}");
        refuses(&path, &[], "only as 127.0.0.1");
        for wrong in ["site.invalid", "127.0.0.1.site.invalid:80", "localhost:80@site.invalid"] {
            refuses(&path, &[&format!("Host: {wrong}")], "only as 127.0.0.1");
        }
        for wrong in ["http://site.invalid", "null", &format!("http://127.0.0.1:{}", other.port)] {
            refuses(&path, &[host, &format!("Origin: {wrong}")], "another site");
        }
        // As through `ssh -L`.
        assert_eq!(ui.get(&path, &["Host: localhost:9000", "Origin: http://localhost:9000"]).status, 200);
    }
    assert_eq!(request(ui.port, &format!("POST /{token}/repos"), &[host], "").unwrap().status, 405);
    assert_eq!(ui.read("../Cargo.toml").status, 404);
    assert!(ui.get(&format!("/{token}"), &[host]).head.contains(&format!("location: /{token}/\r")));
    assert!(ui.read("").head.contains("content-security-policy: default-src 'none'"));
    alone.ctl(&format!("ui --port {}", ui.port)).exits(1).says("cannot listen on port").says("--port");
}

#[test]
fn the_server_is_no_session_and_neither_restarts_the_node_nor_ends_with_it() {
    let alone = World::new().machine("alone");
    alone.ctl("ui").env("MESH_AUTOSTART", "0").exits(1).says("meshctl up");
    let ui = Ui::start(alone.by("reader", "ui"));
    let board = format!("board/{}", text(&ui.document("repos")[0]["id"]));
    assert!(list(&ui.document(&board)["board"]["sessions"]).is_empty());
    alone.ctl("down").ok();
    assert_eq!((ui.document(&board)["error"]["code"].clone(), alone.pid()), ("node_down".into(), None));
    alone.claim("a", "src");
    assert_eq!(each(&ui.document(&board)["marks"], "path"), ["src"]);
}

#[test]
fn outside_a_repository_the_server_offers_those_that_the_mesh_knows() {
    let alone = World::new().node("alone");
    let ui = Ui::start(alone.ctl("ui").dir(".."));
    assert!(list(&ui.document("repos")).is_empty());
    assert_eq!(each(&ui.document("board/")["board"]["nodes"], "name"), ["alone"]);
    alone.claim("a", "src");
    let repo = text(&ui.document("repos")[0]["id"]);
    assert_eq!(each(&ui.document(&format!("board/{repo}"))["marks"], "holder"), ["a@alone"]);
    assert_eq!(ui.read(&format!("files/{repo}")).body, "null");
}

#[test]
fn the_server_lists_only_the_folders_that_are_open_or_what_a_search_finds() {
    let alone = World::new().node("alone");
    alone.sh("git rm -qr .; mkdir -p 'a*/b' ab; touch 'a*/b/Deep.rs' 'a*/c' ab/d; git add .; git commit -qm tree").ok();
    let ui = Ui::start(alone.ctl("ui"));
    let repo = text(&ui.document("repos")[0]["id"]);
    let paths = |wanted: &str| {
        let encoded: String = wanted.bytes().map(|byte| format!("%{byte:02x}")).collect();
        list(&ui.document(&format!("files/{repo}/{encoded}"))["paths"]).iter().map(text).collect::<Vec<_>>()
    };
    assert_eq!(paths(r#"{"folders": [""], "words": []}"#), ["a*/", "ab/"]);
    assert_eq!(paths(r#"{"folders": ["", "a*/"], "words": []}"#), ["a*/", "a*/b/", "a*/c", "ab/"]);
    assert_eq!(paths(r#"{"folders": [], "words": ["deep", ".rs"]}"#), ["a*/b/Deep.rs"]);
}

#[test]
fn ten_checkouts_from_different_commits_are_one_row_with_only_those_that_conflict_or_the_list_says_why_not() {
    let alone = World::new().node("alone");
    let make = r#"seq 100 >f; git add f
        for n in 0 1 2 3 4 5 6 7 8 9; do
            echo $n >>f; git commit -qam $n; git push -q; git worktree add -q ../w$n
            awk -v n=$n 'NR == (n == 9 ? 81 : 10 * n + 1) { $0 = "by " n } 1' f >../w$n/f
        done"#;
    alone.sh(make).ok();
    let repo = text(&alone.complete_board()["repos"][0]["id"]);
    eventually(|| alone.board(), |board| list(&board["footprints"]).len() == 10);
    let ui = Ui::start(alone.ctl("ui"));
    let conflicts = || {
        let answer = request(ui.port, &format!("GET /{}/board/{repo}", ui.token), &["Host: 127.0.0.1"], "").unwrap();
        serde_json::from_str::<serde_json::Value>(&answer.body).unwrap()["conflicts"].take()
    };

    // A busy machine may need several rounds to fill the cache.
    let found = eventually(conflicts, |found| list(&found["gaps"]).is_empty());
    assert_eq!(each(&found["files"], "verdict"), ["conflict"]);
    assert_eq!(each(&found["files"][0]["sides"], "branch"), ["w8", "w9"]);

    alone.write(".mesh.toml", "footprints = false\n");
    assert!(text(&conflicts()["gaps"][0]).contains("footprints are turned off"));
}
