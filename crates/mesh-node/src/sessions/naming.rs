//! The readable name of a session that was given none.

use std::collections::{BTreeMap, VecDeque};

use mesh_core::ids::Process;
use mesh_core::session::Name;
use mesh_core::text::steers_terminal;
use mesh_os::process::{identify, liveness};
use mesh_proto::{Agent, Caller};

use super::Private;

const IDS_KEPT: usize = 32;
const WORDS: &str = "alder aspen badger beech birch bison cedar coral crane dune eagle elm falcon fern finch fox \
    gecko hazel heron ibis iris jay juniper kelp koala larch lark lotus lynx maple marten moss newt oak orca otter \
    owl panda pine plover quail raven reed robin sage seal spruce swift tapir tern thyme tulip vole walnut willow wren";

pub fn name_of(known: &BTreeMap<Name, Private>, caller: &Caller, process: Option<Process>) -> Name {
    if !caller.session.is_empty() {
        // The first spelling stays.
        let name = Name::from(caller.session.as_str());
        return known.get_key_value(&name).map_or(name.clone(), |(first, _)| first.clone());
    }
    let found = match &caller.agent {
        Some(agent) => of_agent(known, agent, process, &caller.checkout),
        None => {
            known.iter().find(|(_, private)| private.checkout.as_ref() == Some(&caller.checkout)).map(|(name, _)| name)
        }
    };
    found.cloned().unwrap_or_else(|| {
        let stem = match &caller.agent {
            Some(agent) => {
                let words: Vec<_> = WORDS.split(' ').collect();
                let names = words.iter().cycle().skip(rand::random_range(0..words.len())).take(words.len());
                let names: Vec<_> = names.map(|word| plain(&format!("{}-{word}", agent.client))).collect();
                names.iter().find(|name| !known.contains_key(&name.as_str().into())).unwrap_or(&names[0]).clone()
            }
            None => {
                plain(caller.checkout.rsplit('/').next().filter(|folder| !folder.trim().is_empty()).unwrap_or("shell"))
            }
        };
        let numbered = (2..).map(|n| Name::from(format!("{stem}-{n}")));
        let free = std::iter::once(stem.as_str().into()).chain(numbered).find(|name| !known.contains_key(name));
        free.unwrap_or_else(|| stem.as_str().into())
    })
}

fn of_agent<'a>(
    known: &'a BTreeMap<Name, Private>,
    agent: &Agent,
    process: Option<Process>,
    checkout: &str,
) -> Option<&'a Name> {
    let latest = |fits: &dyn Fn(&Private) -> bool| {
        let fitting = known.iter().filter(|(_, private)| private.client == agent.client && fits(private));
        fitting.max_by_key(|(_, private)| (private.reported, private.seen)).map(|(name, _)| name)
    };
    let in_process = |private: &Private| process.is_some() && private.process == process;
    let has_id = |private: &Private| private.agent_ids.contains(&agent.id) || private.subagent_ids.contains(&agent.id);
    if agent.id.is_empty() {
        // A hook reports each tool just before it runs, so the session that reported last is the one that calls.
        if process.is_none() {
            return latest(&|private| private.worked_in == checkout);
        }
        let mut above = agent.ancestors.iter().filter_map(|pid| identify(*pid));
        return latest(&in_process).or_else(|| above.find_map(|one| latest(&|private| private.process == Some(one))));
    }
    if agent.shared_process {
        // The process comes first where it is one session's own: an MCP server keeps the id that it started with.
        return latest(&|private| in_process(private) && private.has_own_process).or_else(|| latest(&has_id)).or_else(
            || latest(&|private| in_process(private) && (agent.id_is_successor || private.agent_ids.is_empty())),
        );
    }
    // One conversation resumed in two processes at once is two workers.
    let runs_elsewhere = |private: &Private| {
        let is_another = |other: Process| process.is_some_and(|ours| ours != other) && !liveness(&other).is_gone();
        private.has_own_process && private.process.is_some_and(is_another)
    };
    latest(&|private| has_id(private) && !runs_elsewhere(private)).or_else(|| latest(&in_process))
}

/// The process that a session ends with. A guess, which may be a wrapper, never replaces one that may still run.
pub fn process_of(agent: &Agent, calling: Option<Process>, known: Option<Process>) -> Option<Process> {
    let is_guess = agent.shared_process && calling != known;
    if is_guess && known.is_some_and(|known| !liveness(&known).is_gone()) { known } else { calling.or(known) }
}

/// Remembers how `caller` was recognised, so that it is recognised again.
pub fn bind(private: &mut Private, caller: &Caller, process: Option<Process>) {
    match &caller.agent {
        // One command's `--session` does not rename the agent that ran it.
        _ if !caller.session.is_empty() => {}
        None => private.checkout = Some(caller.checkout.clone()),
        Some(agent) => {
            private.client.clone_from(&agent.client);
            private.worked_in.clone_from(&caller.checkout);
            let former = private.process;
            private.process = process_of(agent, process, former);
            private.has_own_process &= private.process == former;
            private.has_own_process |= process.is_some() && !agent.shared_process;
            if !private.subagent_ids.contains(&agent.id) {
                remember(&mut private.agent_ids, &agent.id);
            }
            remember(&mut private.subagent_ids, &agent.subagent);
        }
    }
}

fn remember(ids: &mut VecDeque<String>, id: &String) {
    if !id.is_empty() && !ids.contains(id) {
        ids.push_front(id.clone());
        ids.truncate(IDS_KEPT);
    }
}

fn plain(text: &str) -> String {
    text.chars().take(30).map(|c| if c == '@' || c.is_whitespace() || steers_terminal(c) { '-' } else { c }).collect()
}
