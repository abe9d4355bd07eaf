//! What only a node itself knows: which session asks, and what its checkouts have changed.

use std::collections::BTreeMap;

use mesh_core::footprint::{CloneState, CloneSurvey, SurveyedSite};
use mesh_core::ids::Process;
use mesh_core::local_session::{AgentClient, LocalSession, Requester, name_of, rival_processes};
use mesh_core::session::{Name, Place};
use mesh_core::target::Target;
use mesh_core::time::{Moment, WallTime};

use crate::mesh::owner;

fn process(pid: u32) -> Process {
    Process { pid, started: 0, boot: 0 }
}

fn agent(id: &'static str, pid: u32) -> AgentClient<'static> {
    AgentClient {
        client: "claude",
        id,
        subagent: "",
        id_is_successor: false,
        process: Some(process(pid)),
        shared_process: false,
        ancestors: &[],
    }
}

#[derive(Default)]
struct Known(BTreeMap<Name, LocalSession>);

impl Known {
    fn enter(&mut self, checkout: &str, agent: Option<AgentClient<'_>>, gone: &[Process]) -> String {
        let place = Place { checkout: checkout.into(), ..Place::default() };
        let requester = Requester { session: "", place: &place, director: "", agent, gone };
        let name = name_of(&self.0, &requester, 0);
        self.0.entry(name.clone()).or_default().bind(&requester);
        name.to_string()
    }
}

#[test]
fn two_checkouts_of_one_name_are_two_sessions() {
    let mut known = Known::default();
    let names = ["/a/my app", "/b/my app", "/a/my app", ""].map(|checkout| known.enter(checkout, None, &[]));
    assert_eq!(names, ["my-app", "my-app-2", "my-app", "shell"]);
}

#[test]
fn a_conversation_keeps_its_session_in_a_new_process_only_if_the_old_one_is_gone() {
    let mut known = Known::default();
    assert_eq!(known.enter("/a", Some(agent("one", 10)), &[]), "claude-alder");
    assert_eq!(rival_processes(&known.0, &agent("one", 11)), [process(10)]);
    assert_eq!(known.enter("/a", Some(agent("one", 11)), &[process(10)]), "claude-alder");
    assert_eq!(known.enter("/a", Some(agent("one", 12)), &[]), "claude-aspen");
}

#[test]
fn a_call_without_an_id_belongs_to_the_session_of_its_nearest_ancestor() {
    let mut known = Known::default();
    known.enter("/a", Some(agent("outer", 10)), &[]);
    let inner = known.enter("/a", Some(agent("inner", 11)), &[]);
    let ancestors = [process(50), process(11), process(10)];
    let call = AgentClient { shared_process: true, ancestors: &ancestors, ..agent("", 60) };
    assert_eq!(known.enter("/a", Some(call), &[]), inner);
}

fn survey_of(changed: &[&str], age: u64) -> CloneSurvey {
    let paths: Vec<_> = changed.iter().map(|path| Target::file(path)).collect();
    let site = SurveyedSite { place: owner("ada@1").place, uncommitted: paths.clone(), paths, ..Default::default() };
    let age = std::time::Duration::from_millis(age);
    CloneSurvey { clone: "/a/.git".into(), exists: true, age, sites: vec![site], ..CloneSurvey::default() }
}

fn survey(clone: &mut CloneState, changed: &[&str], next_fence: u64, now: u64) {
    clone.apply(survey_of(changed, 0), next_fence, Moment(now));
}

fn footprint(clone: &CloneState) -> Vec<String> {
    let footprints = clone.sites.values().filter_map(|site| site.footprint(None, WallTime(0)));
    footprints.flat_map(|footprint| footprint.paths).map(|path| path.path().to_owned()).collect()
}

#[test]
fn an_edit_counts_at_once_and_lasts_only_if_git_confirms_it_in_time() {
    let mut clone = CloneState::default();
    survey(&mut clone, &[], 1, 0);
    clone.note_edits(&owner("ada@1"), vec![Target::file("made"), Target::file("refused")], Moment(100), Moment(0));
    assert_eq!(footprint(&clone), ["made", "refused"]);

    survey(&mut clone, &["made"], 2, 50);
    assert_eq!(clone.next_expiry(), Some(Moment(100)));
    clone.expire_edits(Moment(100));
    assert_eq!((footprint(&clone), clone.next_expiry()), (vec!["made".into()], None));

    survey(&mut clone, &["made"], 9, 200);
    assert_eq!(clone.sites.values().next().unwrap().first_changed(&Target::file("made")), Some(2));
}

#[test]
fn a_survey_that_began_before_an_edit_does_not_forget_who_made_it() {
    let writers = |clone: &CloneState| clone.sites.values().flat_map(|site| site.uncommitted_by_session()).count();
    let mut clone = CloneState::default();
    survey(&mut clone, &["a"], 1, 0);

    // The file is restored, a survey begins at 10, and the file is written again.
    clone.note_writes(&owner("ada@1"), vec![Target::file("a")], Moment(100), Moment(20));
    clone.apply(survey_of(&[], 20), 1, Moment(30));
    survey(&mut clone, &["a"], 1, 40);
    assert_eq!((writers(&clone), clone.next_expiry()), (1, None));

    survey(&mut clone, &[], 1, 50);
    assert_eq!(writers(&clone), 0);
}
