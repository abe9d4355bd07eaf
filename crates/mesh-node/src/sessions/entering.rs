//! Matching a request to its session, and putting that on the board.

use mesh_core::claim::Owner;
use mesh_core::ids::Process;
use mesh_core::lifetime::SessionEnd;
use mesh_core::local_session::{self, AgentClient, LocalSession, Pane, Requester};
use mesh_core::problem::Problem;
use mesh_core::session::{Name, Place, SessionId, SessionState};
use mesh_proto::{Agent, Caller};

use super::Sessions;
use crate::changes::Topic;
use crate::{Result, random};

/// What a request does to its session.
#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    /// It puts nobody on the board.
    Look,
    /// Its session goes on the board, but is granted nothing.
    Ask,
    Act,
    /// It comes from an agent's hook, which shows whose session it is.
    Report,
}

struct Admitted {
    name: Name,
    is_new: bool,
}

impl Sessions {
    /// The caller's session, which goes on the board if it is not there.
    pub async fn enter(&self, caller: &Caller) -> Result<Owner> {
        self.identify(caller, Purpose::Act).await
    }

    /// The same, except that merely looking from a checkout puts nobody on the board.
    pub async fn enter_unless_looking(&self, caller: &Caller) -> Result<Owner> {
        let is_someone = !caller.session.is_empty() || caller.agent.is_some();
        self.identify(caller, if is_someone { Purpose::Ask } else { Purpose::Look }).await
    }

    pub async fn enter_from_hook(&self, caller: &Caller) -> Result<Owner> {
        self.identify(caller, Purpose::Report).await
    }

    async fn identify(&self, caller: &Caller, purpose: Purpose) -> Result<Owner> {
        if !caller.session.is_empty() {
            Problem::check_name("the session", &caller.session)?;
        }
        self.footprints.track(&caller.checkout);

        let place = place_of(caller);
        let process = caller.agent.as_ref().and_then(|agent| self.processes.identify(agent.pid));
        let ancestors = self.ancestors_of(caller, process);
        let agent = caller.agent.as_ref().map(|agent| agent_client(agent, process, &ancestors));
        let requester =
            Requester { session: &caller.session, place: &place, director: &caller.director, agent, gone: &[] };

        let gone = self.notice_deaths(&requester).await;
        let agent = agent.filter(|_| purpose == Purpose::Report || !self.is_visiting(caller, process));
        let requester = Requester { agent, gone: &gone, ..requester };
        let terminal = caller.terminal.as_ref().filter(|_| agent.is_some());
        let pane = terminal.and_then(|terminal| Pane::from_variables(&terminal.tmux, &terminal.pane, &terminal.path));
        let Admitted { name, is_new } = self.admit(&requester, pane, purpose);

        if is_new && let Err(problem) = self.store.flush().await {
            if purpose == Purpose::Act {
                return Err(problem);
            }
            // A hook that fails lets the edit through, so a full disk must not keep it from its answer.
            tracing::warn!(session = %name, %problem, "a new session is not yet stored");
        }
        let whole_checkout = caller.linked_worktree && caller.session.is_empty() && agent.is_none();
        Ok(Owner { session: SessionId { node: self.records.me(), name }, place, whole_checkout })
    }

    /// They are needed only to find a session that its client gave no id for.
    fn ancestors_of(&self, caller: &Caller, process: Option<Process>) -> Vec<Process> {
        let agent = caller.agent.iter().filter(|agent| agent.id.is_empty() && process.is_some());
        agent.flat_map(|agent| &agent.ancestors).filter_map(|pid| self.processes.identify(*pid)).collect()
    }

    /// Which of the processes that the requester's session may have had before are gone.
    ///
    /// A session that comes back before the reaper has seen its old process go, as after a reboot, is ended here.
    async fn notice_deaths(&self, requester: &Requester<'_>) -> Vec<Process> {
        let Some(agent) = &requester.agent else { return Vec::new() };
        let is_gone = |process: &Process| Some(*process) != agent.process && self.processes.liveness(process).is_gone();

        let mut gone = local_session::rival_processes(&self.known.lock(), agent);
        gone.retain(is_gone);
        let name = local_session::name_of(&self.known.lock(), &Requester { gone: &gone, ..*requester }, 0);

        let remembered = self.local(&name, LocalSession::process).flatten();
        gone.extend(remembered.filter(is_gone));
        let live_record = self.record(&name).filter(|session| session.state != SessionState::Dead);
        if let Some(former) = live_record.and_then(|session| session.process).filter(is_gone) {
            gone.push(former);
            self.end(&name, SessionEnd::ProcessGone).await;
        }
        gone
    }

    /// Whether an agent names a session that is already someone's, which must not then end with that agent.
    fn is_visiting(&self, caller: &Caller, process: Option<Process>) -> bool {
        let named = (!caller.session.is_empty()).then(|| self.record(&caller.session.as_str().into())).flatten();
        named.is_some_and(|session| session.state != SessionState::Dead && session.process != process)
    }

    fn admit(&self, requester: &Requester<'_>, pane: Option<Pane>, purpose: Purpose) -> Admitted {
        let mut known = self.known.lock();
        let name = local_session::name_of(&known, requester, random::number());
        if purpose == Purpose::Look && self.record(&name).is_none() {
            return Admitted { name, is_new: false };
        }
        let is_new = purpose != Purpose::Look && !known.contains_key(&name);

        self.update_known(&mut known, &name, |local| {
            local.bind(requester);
            // An MCP server is given few of its client's variables, so a call without a pane changes nothing.
            if pane.is_some() && pane != local.pane {
                local.pane = pane;
                self.mesh.publish(Topic::Sessions);
            }
        });
        self.update_record(&mut known, &name, |session| {
            requester.touch(session, self.clock.steady_date(), self.clock.wall_time());
        });
        Admitted { name, is_new }
    }
}

fn place_of(caller: &Caller) -> Place {
    Place {
        repo: caller.repo.as_str().into(),
        repo_name: caller.repo_name.as_str().into(),
        checkout: caller.checkout.as_str().into(),
        branch: caller.branch.as_str().into(),
    }
}

fn agent_client<'a>(agent: &'a Agent, process: Option<Process>, ancestors: &'a [Process]) -> AgentClient<'a> {
    AgentClient {
        client: &agent.client,
        id: &agent.id,
        subagent: &agent.subagent,
        id_is_successor: agent.id_is_successor,
        process,
        shared_process: agent.shared_process,
        ancestors,
    }
}
