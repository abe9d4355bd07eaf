//! Which session a request comes from, and a readable name for one that is new.

use std::collections::BTreeMap;

use super::{AgentClient, LocalSession, Requester};
use crate::ids::Process;
use crate::session::Name;
use crate::text::steers_terminal;

const STEM_CHARS: usize = 30;
const WORDS: &str = "alder aspen badger beech birch bison cedar coral crane dune eagle elm falcon fern finch fox \
    gecko hazel heron ibis iris jay juniper kelp koala larch lark lotus lynx maple marten moss newt oak orca otter \
    owl panda pine plover quail raven reed robin sage seal spruce swift tapir tern thyme tulip vole walnut willow wren";

type Known = BTreeMap<Name, LocalSession>;

/// The session of `requester`, or an unused name. `random` chooses the word in a new agent's name.
pub fn name_of(known: &Known, requester: &Requester<'_>, random: u64) -> Name {
    if !requester.session.is_empty() {
        // The first spelling stays.
        let name = Name::from(requester.session);
        return known.get_key_value(&name).map_or(name.clone(), |(first, _)| first.clone());
    }

    let checkout = &*requester.place.checkout;
    let found = match &requester.agent {
        Some(agent) => session_of_agent(known, agent, requester),
        None => known.iter().find(|(_, local)| local.checkout.as_deref() == Some(checkout)).map(|(name, _)| name),
    };
    if let Some(name) = found {
        return name.clone();
    }

    let stem = match &requester.agent {
        Some(agent) => agent_stem(known, agent.client, random),
        None => plain(checkout.rsplit('/').next().filter(|folder| !folder.trim().is_empty()).unwrap_or("shell")),
    };
    let numbered = (2..).map(|number| Name::from(format!("{stem}-{number}")));
    let free = std::iter::once(stem.as_str().into()).chain(numbered).find(|name| !known.contains_key(name));
    free.unwrap_or_else(|| stem.as_str().into())
}

/// The other processes that have run this conversation. [`name_of`] needs to know which of them are gone.
pub fn rival_processes(known: &Known, agent: &AgentClient<'_>) -> Vec<Process> {
    let same_conversation = known.values().filter(|local| local.has_own_process && has_id(local, agent.id));
    same_conversation.filter_map(|local| local.process).filter(|process| Some(*process) != agent.process).collect()
}

fn session_of_agent<'a>(known: &'a Known, agent: &AgentClient<'_>, requester: &Requester<'_>) -> Option<&'a Name> {
    let latest = |fits: &dyn Fn(&LocalSession) -> bool| {
        let fitting = known.iter().filter(|(_, local)| local.client == agent.client && fits(local));
        fitting.max_by_key(|(_, local)| (local.reported, local.seen)).map(|(name, _)| name)
    };
    let in_process = |local: &LocalSession| agent.process.is_some() && local.process == agent.process;

    if agent.id.is_empty() {
        // A hook reports each tool just before it runs, so the session that reported last is the one that calls.
        if agent.process.is_none() {
            return latest(&|local| local.worked_in == *requester.place.checkout);
        }
        let in_ancestor = || agent.ancestors.iter().find_map(|above| latest(&|local| local.process == Some(*above)));
        return latest(&in_process).or_else(in_ancestor);
    }

    if agent.shared_process {
        // The process comes first where it is one session's own: an MCP server keeps the id that it started with.
        return latest(&|local| in_process(local) && local.has_own_process)
            .or_else(|| latest(&|local| has_id(local, agent.id)))
            .or_else(|| latest(&|local| in_process(local) && (agent.id_is_successor || local.agent_ids.is_empty())));
    }

    // One conversation resumed in two processes at once is two workers.
    let is_rival = |other: Process| agent.process.is_some_and(|ours| ours != other) && !requester.gone.contains(&other);
    let runs_elsewhere = |local: &LocalSession| local.has_own_process && local.process.is_some_and(is_rival);
    latest(&|local| has_id(local, agent.id) && !runs_elsewhere(local)).or_else(|| latest(&in_process))
}

fn has_id(local: &LocalSession, id: &str) -> bool {
    local.agent_ids.iter().any(|known| known == id) || local.is_subagent_id(id)
}

/// The client's name and a word: the first unused one from a random start, if any is unused.
fn agent_stem(known: &Known, client: &str, random: u64) -> String {
    let mut stems: Vec<_> = WORDS.split(' ').map(|word| plain(&format!("{client}-{word}"))).collect();
    let start = (random % stems.len() as u64) as usize;
    stems.rotate_left(start);

    let unused = stems.iter().position(|stem| !known.contains_key(&stem.as_str().into()));
    stems.swap_remove(unused.unwrap_or(0))
}

fn plain(text: &str) -> String {
    let is_unfit = |c: char| c == '@' || c.is_whitespace() || steers_terminal(c);
    text.chars().take(STEM_CHARS).map(|c| if is_unfit(c) { '-' } else { c }).collect()
}
