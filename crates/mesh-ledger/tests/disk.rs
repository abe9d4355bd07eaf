//! The real disk, beside a map in memory. A copy of its files stands for what a crash would leave.

#![allow(clippy::unwrap_used)]

use std::collections::BTreeMap;
use std::fs;
use std::io;

use mesh_ledger::{Disk, RedbDisk, Table, Write};
use tempfile::TempDir;

type Rows = BTreeMap<Vec<u8>, Vec<u8>>;

fn fresh() -> (TempDir, RedbDisk) {
    let folder = TempDir::new().unwrap();
    RedbDisk::create(&folder.path().join("state.redb"), &[]).unwrap();
    let disk = RedbDisk::open(&folder.path().join("state.redb")).unwrap();
    (folder, disk)
}

fn rows(disk: &RedbDisk) -> Rows {
    let mut rows = Rows::new();
    disk.scan_back(Table::Log, &mut |key, value| Ok(rows.insert(key.into(), value.into()).is_none())).unwrap();
    rows
}

fn after_crash(folder: &TempDir, harm: impl FnOnce(&mut Vec<u8>)) -> io::Result<Rows> {
    let (copy, mut wal) = (TempDir::new()?, fs::read(folder.path().join("state.wal"))?);
    harm(&mut wal);
    fs::write(copy.path().join("state.wal"), wal)?;
    fs::copy(folder.path().join("state.redb"), copy.path().join("state.redb"))?;
    RedbDisk::open(&copy.path().join("state.redb")).map(|disk| rows(&disk))
}

fn key(number: u64) -> Vec<u8> {
    number.to_be_bytes().into()
}

fn spoil(text: &'static str) -> impl FnOnce(&mut Vec<u8>) {
    |wal| {
        let at = wal.windows(text.len()).position(|bytes| bytes == text.as_bytes()).unwrap();
        wal[at] ^= 1;
    }
}

#[tokio::test]
async fn every_commit_survives_a_crash_whichever_file_holds_it() {
    let ((folder, disk), mut model, mut random) = (fresh(), Rows::new(), fastrand::Rng::with_seed(1));
    for round in 0..400 {
        let mut writes = Vec::new();
        for _ in 0..random.usize(1..4) {
            let number = random.u64(..12);
            writes.push(match random.u8(..10) {
                0 => {
                    model.remove(&key(number));
                    Write::Delete(Table::Log, key(number))
                }
                1 => {
                    model.retain(|held, _| !(key(number)..=key(number + 2)).contains(held));
                    Write::DeleteRange(Table::Log, number, number + 2)
                }
                _ => {
                    let size = if round % 150 == 149 { 400_000 } else { random.usize(..20_000) };
                    let value = vec![random.u8(..); size];
                    model.insert(key(number), value.clone());
                    Write::Put(Table::Log, key(number), value)
                }
            });
        }
        disk.commit(writes).await.unwrap();
        if round % 13 == 0 {
            assert!(after_crash(&folder, |_| {}).unwrap() == model, "round {round}");
        }
    }
    assert!(rows(&disk) == model);
}

#[tokio::test]
async fn a_torn_last_commit_is_dropped_whole_and_other_damage_is_an_error() {
    let (folder, disk) = fresh();
    let put = |number, text: &str| Write::Put(Table::Log, key(number), text.into());
    disk.commit(vec![put(1, "first")]).await.unwrap();
    disk.commit(vec![put(2, "second"), put(3, "third")]).await.unwrap();
    assert_eq!(after_crash(&folder, spoil("third")).unwrap(), [(key(1), "first".into())].into());
    for damaged in [after_crash(&folder, spoil("first")), after_crash(&folder, |wal| wal.truncate(4_096))] {
        assert_eq!(damaged.unwrap_err().to_string(), "its write-ahead log is damaged");
    }
    drop(disk);
    fs::remove_file(folder.path().join("state.wal")).unwrap();
    assert!(RedbDisk::open(&folder.path().join("state.redb")).is_err_and(|error| error.to_string().contains(".wal")));
}
