//! A client's connection to its node, with the ways of ending that the gRPC service has.

use std::sync::Arc;

use mesh_core::ledger::Ledger;
use mesh_core::problem::{Code, Problem};
use tokio_util::task::AbortOnDropHandle;

use super::machine::Machine;
use crate::Result;
pub(super) use crate::membership::Inside;
use crate::node::Node;

#[derive(Debug, Clone, PartialEq)]
pub enum Failure {
    /// No node took the request.
    NodeDown,
    /// The node was killed or stopped before it answered, or the client hung up.
    NoAnswer,
    Problem(Problem),
}

pub type Reply<T> = Result<T, Failure>;

impl Failure {
    pub fn is(&self, code: Code) -> bool {
        matches!(self, Self::Problem(problem) if problem.is(code))
    }

    pub fn name(&self) -> &str {
        match self {
            Self::NodeDown => "node down",
            Self::NoAnswer => "no answer",
            Self::Problem(problem) => &problem.code,
        }
    }
}

impl Machine {
    /// Sends a request at once. Its work is abandoned if the returned future is dropped.
    pub fn ask<T, F, W>(&self, work: W) -> impl Future<Output = Reply<T>> + use<T, F, W>
    where
        T: Send + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
        W: FnOnce(Arc<Node>) -> F,
    {
        let sent = self.look(|node| {
            let work = node.stopping.clone().run_until_cancelled_owned(work(node.clone()));
            (!node.stopping.is_cancelled()).then(|| AbortOnDropHandle::new(tokio::spawn(work)))
        });
        async move {
            match sent.flatten().ok_or(Failure::NodeDown)?.await {
                Ok(Some(result)) => result.map_err(Failure::Problem),
                Ok(None) | Err(_) => Err(Failure::NoAnswer),
            }
        }
    }

    /// The same for work that the node finishes even if its client hangs up, or it begins to stop.
    pub async fn ask_to_finish<T, F>(&self, work: impl FnOnce(Arc<Node>) -> F) -> Reply<T>
    where
        T: Send + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
    {
        let finishing = |node| {
            let work = work(node);
            async move { Ok(tokio::spawn(work).await) }
        };
        self.ask(finishing).await?.map_err(|_| Failure::NoAnswer)?.map_err(Failure::Problem)
    }

    /// Goes past the node's parts, to its replicated ledger.
    pub fn ask_ledger<T, F, W>(&self, work: W) -> impl Future<Output = Reply<T>> + use<T, F, W>
    where
        T: Send + 'static,
        F: Future<Output = T> + Send + 'static,
        W: FnOnce(Inside) -> F,
    {
        self.ask(|node| {
            let work = work(node.membership.inside());
            async move { Ok(work.await) }
        })
    }

    pub fn inside<T>(&self, look: impl FnOnce(&Inside) -> T) -> Option<T> {
        self.look(|node| look(&node.membership.inside()))
    }

    pub fn ledger(&self) -> Option<Arc<Ledger>> {
        self.inside(Inside::ledger)
    }

    /// Its ledger, if it is up and has not learnt that it is out of its mesh.
    pub fn ledger_if_active(&self) -> Option<Arc<Ledger>> {
        self.inside(|inside| (!inside.is_shut_out()).then(|| inside.ledger()))?
    }
}
