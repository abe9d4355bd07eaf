use serde_json::{Value, json};

use crate::support::*;

const CHECKLIST: &str = "\
# Dates

- [ ] Parse `dates`, café
  ISO only.

  ```md
  - [ ] an example
  ```
  - a remark
  - [ ] Write tests
  \tall of them
  - [x] Choose a library
- [x] Print dates
  - [ ] Write tests

<!--
- [ ] hidden
-->

1. [ ] Tidy up

  under a number
2. [ ] Tidy up
";

impl Machine {
    #[track_caller]
    fn import(&self, flags: &str, text: &str) -> Value {
        self.ctl(&format!("task import - --timeout 30s {flags}")).input(text).json()
    }
}

#[test]
fn a_checklist_gives_titles_bodies_and_parents_however_it_was_saved() {
    let alone = World::new().node("alone");
    alone.write("TODO.md", format!("\u{feff}{}", CHECKLIST.replace('\n', "\r\n")));
    alone.ctl("task import TODO.md").ok().says("added 5 tasks as draft: 1 to 5");

    let tasks = (1..=5).map(|id| alone.task(id)).map(|task| json!([task["title"], task["body"], task["parent"]]));
    let expected = [
        json!(["Parse `dates`, café", "ISO only.\n\n```md\n- [ ] an example\n```\n- a remark", null]),
        json!(["Write tests", "all of them", 1]),
        json!(["Write tests", "", null]),
        json!(["Tidy up", "under a number", null]),
        json!(["Tidy up", "", null]),
    ];
    assert_eq!(tasks.collect::<Vec<_>>(), expected);
    assert_eq!(alone.import("", CHECKLIST), json!({ "added": [], "unchanged": [1, 2, 3, 4, 5] }));
    assert_eq!(alone.import("", &CHECKLIST.replace(' ', "\u{a0}")), alone.import("", CHECKLIST));
    let mistyped = alone.import("", "- [x] a\n- [] b\n-[ ] c\n\n[ ] d\n\n    - [ ] e");
    assert!(text(&mistyped["warnings"][0]).ends_with("became none: 2, 3, 5, 7"), "{mistyped}");
    alone.ctl("task import TODO.md --ready").ok().says("these stay drafts");
}

#[test]
fn an_import_is_safe_to_repeat_from_another_clone_and_after_the_file_and_the_tasks_have_changed() {
    let [studio, laptop] = World::new().mesh(["studio", "laptop"]);
    let first = "# API\n- [ ] Docs\n- [ ] Dates\n  old words\n  - [ ] Zones\n";
    let racers =
        [&studio, &laptop].map(|machine| machine.ctl("task import - --json --timeout 30s").input(first).spawn());
    let added: Vec<_> = racers.into_iter().flat_map(|racer| list(&racer.wait().json()["added"]).to_vec()).collect();
    assert_eq!(added, [1, 2, 3]);

    laptop.ctl("task close 1").ok();
    laptop.ctl("task edit 3 --title Other").ok();
    let second = "# Web\n- [ ] Docs\n# API\n* [ ] Dates\n  new words\n  * [ ] Weeks\n  * [ ] Zones\n* [ ] Docs\n";
    let again = laptop.import("", second);
    assert_eq!([&again["added"], &again["unchanged"]], [&json!([4, 5]), &json!([2, 3, 1])]);
    assert!(text(&again["warnings"][0]).contains("line 4 (task 2)"), "{again}");
    assert_eq!(laptop.task(2)["children"], json!([3, 5]));

    let ticked = second.replace("[ ] Dates", "[x] Dates");
    assert_eq!(laptop.import("", &ticked), json!({ "added": [], "unchanged": [4, 5, 3, 1] }));
}

fn retitled(lines: &str) -> String {
    format!("not added, as a task with another title has the same key, URL or number: {lines}")
}

#[test]
fn json_lines_name_each_other_and_each_parent_gets_its_own_plan() {
    let alone = World::new().node("alone");
    let parents = [alone.add_task("one"), alone.add_task("two")];
    let plan = r#"{"id":2,"title":"Use it","after":[1],"priority":"high","difficulty":3,"model":"big","role":"researcher"}

        {"id":1,"title":"Write it","body":"a\r\nb","paths":["src/new/"],"parent":null}"#;
    for (parent, ids) in parents.into_iter().zip([[3, 4], [5, 6]]) {
        let import = || alone.ctl(&format!("task import - --ready --parent {parent}")).dir("src").input(plan).json();
        assert_eq!([&import()["added"], &import()["unchanged"], &alone.task(parent)["children"]], [&json!(ids); 3]);
    }
    let fields = ["after", "priority", "difficulty", "model", "role", "status"];
    let (user, writer) = (alone.task(5), alone.task(6));
    assert_eq!(json!(fields.map(|name| &user[name])), json!([[6], "high", "3", "big", "researcher", "blocked"]));
    assert_eq!([&writer["paths"], &writer["body"]], [&json!(["src/new/"]), &json!("a\nb")]);

    let keyed = alone.import("", r##"{"key":"k","title":"Old","after":"#1","path":"src"}"##);
    assert!(text(&keyed["warnings"][0]).contains("`path`"), "{keyed}");
    let renamed = alone.import("", "{\"key\":\"k\",\"title\":\"New\"}\n{\"id\":1,\"title\":\"Part\",\"parent\":\"k\"}");
    assert_eq!(renamed, json!({ "added": [8], "unchanged": [7], "warnings": [retitled("line 1 (task 7)")] }));
    assert_eq!([&alone.task(7)["after"], &alone.task(7)["children"]], [&json!([1]), &json!([8])]);
}

#[test]
fn an_issue_is_known_by_its_url_or_number_and_a_closed_one_is_skipped() {
    let alone = World::new().node("alone");
    let issue = |project: &str, number: u64, title: &str, state: &str| {
        let url = format!("https://forge.example/{project}/issues/{number}");
        json!({ "id": url, "number": number, "url": url, "title": title, "state": state, "labels": [{ "name": "bug" }] })
    };
    let import = |issues: Value| alone.import("", &format!("{issues:#}"));
    assert_eq!(import(json!([])), json!({ "added": [], "unchanged": [] }));
    assert_eq!(import(json!([{ "number": 7, "title": "Crash", "body": "" }]))["added"], json!([1]));

    let issues = json!([issue("a", 9, "Old", "CLOSED"), issue("a", 8, "Crash", "OPEN"), issue("a", 7, "New", "OPEN")]);
    let reply = import(issues);
    assert_eq!([&reply["added"], &reply["unchanged"]], [&json!([2]), &json!([1])]);
    assert!(text(&reply["warnings"][0]).starts_with(&retitled("")), "{reply}");
    assert_eq!(import(json!([{ "number": 8, "title": "Crash" }]))["unchanged"], json!([2]));
    assert_eq!(import(json!([issue("b", 8, "Crash", "OPEN")]))["added"], json!([3]));
}

#[test]
fn a_mistake_names_its_line_and_adds_nothing() {
    let alone = World::new().node("alone");
    let second_lines = [
        (r#"{"title":"b",}"#, "malformed"),
        (r#"{"body":"b"}"#, "no title"),
        ("7", "not a JSON object"),
        (r#"{"title":["b"]}"#, "in place of text"),
        (r#"{"title":"b","priority":"soon"}"#, "not a priority"),
        (r#"{"title":"b","paths":["../out"]}"#, "outside"),
        (r#"{"title":"b","role":"poet"}"#, "no brief"),
        (r#"{"title":"b","id":1}"#, "already names line 1"),
        (r#"{"title":"b","after":[5]}"#, "no line has the id"),
        (r##"{"title":"b","after":["#5"]}"##, "no task 5"),
        (r#"{"title":"b","id":2,"parent":2}"#, "its own parent"),
        (r#"{"title":"b","id":2,"after":2}"#, "cycle"),
    ];
    let json =
        second_lines.map(|(line, words)| (format!("{{\"id\":1,\"title\":\"a\"}}\n{line}\n").into_bytes(), words));
    let markdown = [(b"- [ ] a\n- [ ] \n".to_vec(), "no title"), (b"- [ ] a\n- [ ] caf\xe9".to_vec(), "not UTF-8")];
    for (input, words) in json.into_iter().chain(markdown) {
        assert_ne!(alone.ctl("task import -").input(input).run().says("line 2").says(words).code, 0);
    }
    for prose in ["", "- a list with no boxes"] {
        alone.ctl("task import -").input(prose).exits(1).says("no checklist");
    }
    alone.ctl("task import missing.md").exits(1).says("missing.md cannot be read");
    alone.ctl("task import - --parent 9").input("- [ ] a").exits(1).says("no task 9");
    alone.sh("yes | meshctl task import -").run().says("limit of 4 MiB");
    assert_eq!(alone.ctl("task list --all").json()["tasks"], json!([]));
}
