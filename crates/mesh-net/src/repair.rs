//! Anti-entropy: the exchange of digests that mends whatever pushes missed. Between nodes that agree it costs one hash.
//!
//! A member counts as heard from only after a repair that began since it was last found reachable.

use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use mesh_core::codec;
use mesh_core::gossip::{Delta, Digest};
use mesh_proto::{Compare, Exchange, MalformedFrame, Ping};
use quinn::{RecvStream, SendStream};
use ring::digest::{SHA256, digest};
use tokio::time::{sleep, timeout};
use tracing::debug;

use crate::frames::{self, Kind};
use crate::links::Link;
use crate::shared::Shared;

/// A gap or a return is repaired at once. This period is for what nobody noticed.
const REPAIR_EVERY: Duration = Duration::from_secs(2);
/// A link that cannot answer a hash in this time is dead.
const COMPARE_TIMEOUT: Duration = Duration::from_secs(4);
const EXCHANGE_TIMEOUT: Duration = Duration::from_secs(120);
/// Owners are added to a frame until it holds this many bytes. The rest follow in the next exchange.
const FRAME_BUDGET: usize = 4 << 20;

pub(crate) async fn repair_periodically(shared: Arc<Shared>) {
    loop {
        sleep(shared.host.now().until_next(REPAIR_EVERY)).await;
        if let Some(link) = shared.links.random() {
            link.request_repair();
        }
    }
}

impl Shared {
    /// Merges the deltas of other members. Returns `false` if any left a gap.
    pub fn merge_all(&self, deltas: Vec<Delta>) -> bool {
        let mut is_complete = true;
        for delta in deltas {
            if delta.owner != self.identity.id() && self.host.is_member(&delta.owner) {
                is_complete &= self.host.merge(delta);
            }
        }
        is_complete
    }

    pub async fn ask_for_repairs(&self, link: &Link) -> io::Result<Infallible> {
        loop {
            link.repair_wanted.notified().await;
            let began = self.host.now();
            self.ask_for_repair(link).await?;
            self.swim.note_repair(self, link.node, began);
        }
    }

    async fn ask_for_repair(&self, link: &Link) -> io::Result<()> {
        let (mut send, mut receive) = link.connection.open_bi().await?;
        let compare = Compare { digest_hash: self.digest_hash(), tip: self.host.tip() };
        frames::write(&mut send, Kind::Compare(compare)).await?;

        let answer = timeout(COMPARE_TIMEOUT, frames::read(&mut receive)).await;
        let answer =
            answer.map_err(|_| io::Error::new(io::ErrorKind::TimedOut, "a repair got no answer in time"))??;
        // A ping says that the hashes are equal.
        if matches!(answer, Kind::Ping(_)) {
            return Ok(());
        }

        let exchanging = async {
            frames::write(&mut send, Kind::Exchange(self.take_in(answer)?)).await?;
            self.take_in(frames::read(&mut receive).await?)
        };
        timeout(EXCHANGE_TIMEOUT, exchanging).await??;
        Ok(())
    }

    pub async fn answer_repairs(&self, link: &Link) -> io::Result<Infallible> {
        // QUIC's limit on streams bounds this.
        let mut open = FuturesUnordered::new();
        loop {
            tokio::select! {
                streams = link.connection.accept_bi() => {
                    let (send, receive) = streams?;
                    open.push(timeout(EXCHANGE_TIMEOUT, self.answer_repair(link, send, receive)));
                }
                Some(answered) = open.next() => {
                    if let Err(error) = answered.unwrap_or_else(|late| Err(late.into())) {
                        debug!(peer = %link.node, error = error.to_string(), "a member's repair was not answered");
                    }
                }
            }
        }
    }

    async fn answer_repair(&self, link: &Link, mut send: SendStream, mut receive: RecvStream) -> io::Result<()> {
        match frames::read(&mut receive).await? {
            // With no repair, neither side counts the other as heard from.
            Kind::Compare(theirs) if self.host.is_forked_from(link.node, &theirs.tip) => {
                self.links.close(&link.node);
                return Err(io::Error::other("its ledger has another history"));
            }
            Kind::Compare(theirs) if theirs.digest_hash != self.digest_hash() => {}
            // The hashes are equal, or the peer only asked whether this node runs.
            _ => return frames::write(&mut send, Kind::Ping(Ping {})).await,
        }

        let digest = self.host.gossip().digest();
        frames::write(&mut send, Kind::Exchange(Exchange::new(&digest, Vec::new(), &[]))).await?;
        let reply = self.take_in(frames::read(&mut receive).await?)?;
        frames::write(&mut send, Kind::Exchange(reply)).await
    }

    fn digest_hash(&self) -> Vec<u8> {
        let own = self.host.gossip().digest();
        digest(&SHA256, &codec::encode(&own)).as_ref().to_vec()
    }

    /// Merges what a peer sent, and gives what it lacks.
    fn take_in(&self, frame: Kind) -> io::Result<Exchange> {
        let Kind::Exchange(exchange) = frame else { return Err(MalformedFrame.into()) };
        let (theirs, deltas, _) = exchange.read()?;
        // A gap shows in the next comparison of digests.
        self.merge_all(deltas);
        let theirs: Digest = theirs.into_iter().filter(|(owner, _)| self.host.is_member(owner)).collect();

        // A peer that knows a later version of this node's own records makes it publish them again.
        let me = self.identity.id();
        let mut gossip = self.host.gossip();
        let own_version = gossip.version(&me);
        for (owner, version) in &theirs {
            gossip.hear(*owner, *version);
        }
        if gossip.version(&me) != own_version {
            self.own_records_changed.send_replace(());
        }

        Ok(Exchange::new(&gossip.digest(), within_budget(gossip.deltas(&theirs)), &[]))
    }
}

/// The first of `deltas` that fit one frame. The very first is taken whatever its size.
fn within_budget(deltas: impl Iterator<Item = Delta>) -> Vec<Delta> {
    let mut taken = Vec::new();
    let mut total = 0;
    for delta in deltas {
        let values = delta.entries.iter().filter_map(|entry| entry.value.as_ref()).map(|value| value.len());
        let size: usize = delta.entries.iter().map(|entry| entry.key.len()).chain(values).sum();
        if total > 0 && total + size > FRAME_BUDGET {
            break;
        }
        total += size;
        taken.push(delta);
    }
    taken
}
