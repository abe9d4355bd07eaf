//! The digest exchange that mends whatever pushes missed. Between nodes that agree it costs one hash.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use mesh_core::codec;
use mesh_core::gossip::{Delta, Digest};
use mesh_proto::{Compare, Exchange, MalformedFrame, Ping};
use quinn::{RecvStream, SendStream};
use ring::digest::{SHA256, digest};
use tokio::time::{sleep, timeout};

use crate::frames::{self, Kind};
use crate::links::Link;
use crate::network::Shared;

/// A gap or a return is repaired at once; this is for what nobody noticed.
const EVERY: Duration = Duration::from_secs(2);
/// A link that cannot return a hash in this time is dead.
const FIRST_ANSWER: Duration = Duration::from_secs(4);
const WHOLE_EXCHANGE: Duration = Duration::from_secs(120);
/// Owners are added to a frame until it holds this much; the rest follow in the next exchange.
const FRAME_BUDGET: usize = 4 << 20;

pub(crate) async fn keep_repairing(shared: Arc<Shared>) {
    loop {
        sleep(shared.host.now().until_next(EVERY)).await;
        shared.links.any().inspect(|link| link.repair.notify_one());
    }
}

impl Shared {
    /// Returns `false` if any delta left a gap.
    pub fn merge_all(&self, deltas: Vec<Delta>) -> bool {
        let of_members = deltas.into_iter().filter(|delta| self.host.is_member(&delta.owner));
        of_members
            .filter(|delta| delta.owner != self.identity.id())
            .map(|delta| self.host.merge(delta))
            .fold(true, |a, b| a & b)
    }

    fn digest_hash(&self) -> Vec<u8> {
        digest(&SHA256, &codec::encode(&self.host.gossip().digest())).as_ref().to_vec()
    }

    /// Takes in what a peer sent, and gives what it lacks.
    fn reply_to(&self, frame: Kind) -> io::Result<Exchange> {
        let Kind::Exchange(exchange) = frame else { return Err(MalformedFrame.into()) };
        let (theirs, deltas, _) = exchange.read()?;
        self.merge_all(deltas);
        let theirs: Digest = theirs.into_iter().filter(|(owner, _)| self.host.is_member(owner)).collect();
        let mut gossip = self.host.gossip();
        let own = gossip.version(&self.identity.id());
        theirs.iter().for_each(|(owner, version)| gossip.hear(*owner, *version));
        if gossip.version(&self.identity.id()) != own {
            self.written.send_replace(());
        }
        let mut size = 0;
        let fits = |delta: &Delta| {
            let bytes: usize = delta
                .entries
                .iter()
                .map(|entry| entry.key.len() + entry.value.as_ref().map_or(0, |value| value.len()))
                .sum();
            let fits = size == 0 || size + bytes <= FRAME_BUDGET;
            size += bytes;
            fits
        };
        Ok(Exchange::new(&gossip.digest(), gossip.deltas(&theirs).take_while(fits).collect(), &[]))
    }

    pub async fn ask_for_repairs(&self, link: &Link) -> io::Result<()> {
        loop {
            link.repair.notified().await;
            let began = self.host.now();
            let (mut send, mut receive) = link.connection.open_bi().await?;
            let compare = Compare { digest_hash: self.digest_hash(), tip: self.host.tip() };
            frames::write(&mut send, Kind::Compare(compare)).await?;
            let answer = timeout(FIRST_ANSWER, frames::read(&mut receive)).await??;
            if !matches!(answer, Kind::Ping(_)) {
                let exchanging = async {
                    frames::write(&mut send, Kind::Exchange(self.reply_to(answer)?)).await?;
                    self.reply_to(frames::read(&mut receive).await?)
                };
                timeout(WHOLE_EXCHANGE, exchanging).await??;
            }
            self.swim.note_repair(self, link.node, began);
        }
    }

    pub async fn answer_repairs(&self, link: &Link) -> io::Result<()> {
        let mut open = futures_util::stream::FuturesUnordered::new();
        loop {
            tokio::select! {
                streams = link.connection.accept_bi() => open.push(timeout(WHOLE_EXCHANGE, self.answer_repair(link, streams?))),
                Some(_) = futures_util::StreamExt::next(&mut open) => {}
            }
        }
    }

    async fn answer_repair(&self, link: &Link, (mut send, mut receive): (SendStream, RecvStream)) -> io::Result<()> {
        let opening = frames::read(&mut receive).await?;
        if matches!(&opening, Kind::Compare(theirs) if self.host.is_forked_from(link.node, &theirs.tip)) {
            // With no repair, neither side counts the other as heard from.
            self.links.close(&link.node);
            return Ok(());
        }
        if !matches!(opening, Kind::Compare(theirs) if theirs.digest_hash != self.digest_hash()) {
            return frames::write(&mut send, Kind::Ping(Ping {})).await;
        }
        let digest = self.host.gossip().digest();
        frames::write(&mut send, Kind::Exchange(Exchange::new(&digest, Vec::new(), &[]))).await?;
        let reply = self.reply_to(frames::read(&mut receive).await?)?;
        frames::write(&mut send, Kind::Exchange(reply)).await
    }
}
