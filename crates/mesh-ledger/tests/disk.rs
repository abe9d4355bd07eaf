//! The real disk, beside a map in memory. A copy of its file stands for what a crash would leave.

#![allow(clippy::unwrap_used)]

use std::collections::BTreeMap;
use std::fs;
use std::io;

use mesh_ledger::{Disk, RedbDisk, Table, Write};
use tempfile::TempDir;

type Rows = BTreeMap<Vec<u8>, Vec<u8>>;

const PAGE: usize = 4_096;
/// It says which of two commits is the latest, and setting it is the second phase of a commit. So after a crash,
/// flipping it looks exactly like a crash just before that phase. The hint catches it, a layer higher.
const LATEST_COMMIT_BIT: usize = 9 * 8;

struct Store {
    folder: TempDir,
    disk: RedbDisk,
    model: Rows,
    random: fastrand::Rng,
}

impl Store {
    fn new() -> Self {
        let folder = TempDir::new().unwrap();
        RedbDisk::create(&folder.path().join("state.redb"), &[]).unwrap();
        let disk = RedbDisk::open(&folder.path().join("state.redb")).unwrap();
        Self { folder, disk, model: Rows::new(), random: fastrand::Rng::with_seed(1) }
    }

    async fn commit_at_random(&mut self, largest: usize) {
        let mut writes = Vec::new();
        for _ in 0..self.random.usize(1..4) {
            let number = self.random.u64(..12);
            writes.push(match self.random.u8(..10) {
                0 => {
                    self.model.remove(&key(number));
                    Write::Delete(Table::Log, key(number))
                }
                1 => {
                    self.model.retain(|held, _| !(key(number)..=key(number + 2)).contains(held));
                    Write::DeleteRange(Table::Log, number, number + 2)
                }
                _ => {
                    let value = vec![self.random.u8(..); self.random.usize(..largest)];
                    self.model.insert(key(number), value.clone());
                    Write::Put(Table::Log, key(number), value)
                }
            });
        }
        self.disk.commit(writes).await.unwrap();
    }

    fn bytes(&self) -> Vec<u8> {
        fs::read(self.folder.path().join("state.redb")).unwrap()
    }

    /// The file after a crash and after a clean stop, and what both must hold. The last commit wrote `LAST`.
    async fn used() -> ([Vec<u8>; 2], Rows) {
        let mut store = Self::new();
        for _ in 0..20 {
            store.commit_at_random(2_000).await;
        }
        store.disk.commit(vec![Write::Put(Table::Log, key(99), LAST.into())]).await.unwrap();
        store.model.insert(key(99), LAST.into());

        let crashed = store.bytes();
        drop(store.disk);
        ([crashed, fs::read(store.folder.path().join("state.redb")).unwrap()], store.model)
    }
}

const LAST: &str = "the last acknowledged record";

fn key(number: u64) -> Vec<u8> {
    number.to_be_bytes().into()
}

fn opened(bytes: &[u8]) -> io::Result<Rows> {
    let copy = TempDir::new()?;
    fs::write(copy.path().join("state.redb"), bytes)?;
    let mut rows = Rows::new();
    let disk = RedbDisk::open(&copy.path().join("state.redb"))?;
    disk.scan_back(Table::Log, &mut |key, value| Ok(rows.insert(key.into(), value.into()).is_none()))?;
    Ok(rows)
}

#[tokio::test]
async fn every_commit_survives_a_crash() {
    let mut store = Store::new();
    for round in 0..200 {
        store.commit_at_random(if round % 50 == 49 { 400_000 } else { 20_000 }).await;
        if round % 13 == 0 {
            assert!(opened(&store.bytes()).unwrap() == store.model, "round {round}");
        }
    }
}

#[tokio::test]
async fn a_flipped_bit_in_the_last_commit_is_refused_and_never_taken_for_a_torn_write() {
    for mut bytes in Store::used().await.0 {
        let at = bytes.windows(LAST.len()).position(|window| window == LAST.as_bytes()).unwrap();
        bytes[at] ^= 1;
        assert!(opened(&bytes).is_err());
    }
}

#[tokio::test]
async fn damage_anywhere_is_refused_or_loses_nothing() {
    let (files, model) = Store::used().await;
    let mut random = fastrand::Rng::with_seed(2);
    let mut failures = Vec::new();
    for (which, whole) in files.iter().enumerate() {
        let mut check = |what: String, harm: &dyn Fn(&mut Vec<u8>)| {
            let mut bytes = whole.clone();
            harm(&mut bytes);
            match std::panic::catch_unwind(|| opened(&bytes)) {
                Ok(Ok(rows)) if rows != model => failures.push(format!("file {which} opens changed after {what}")),
                Ok(_) => {}
                Err(_) => failures.push(format!("file {which} panics after {what}")),
            }
        };

        let bits_of_the_header = (0..32 * 8).filter(|bit| *bit != LATEST_COMMIT_BIT);
        let used: Vec<_> = (0..whole.len()).filter(|at| whole[*at] != 0).collect();
        let in_slots = (0..60).map(|_| random.usize(32 * 8..320 * 8)).collect::<Vec<_>>();
        let in_pages = (0..100).map(|_| used[random.usize(..used.len())] * 8 + random.usize(..8));
        for bit in bits_of_the_header.chain(in_slots).chain(in_pages) {
            check(format!("flipping bit {} of byte {}", bit % 8, bit / 8), &|bytes| bytes[bit / 8] ^= 1 << (bit % 8));
        }
        for page in used.iter().map(|at| at / PAGE).collect::<std::collections::BTreeSet<_>>() {
            check(format!("zeroing page {page}"), &|bytes| bytes[page * PAGE..][..PAGE].fill(0));
            check(format!("zeroing from page {page}"), &|bytes| bytes[page * PAGE..].fill(0));
            check(format!("cutting at page {page}"), &|bytes| bytes.truncate(page * PAGE));
        }
    }
    assert_eq!(failures, Vec::<String>::new());
}
