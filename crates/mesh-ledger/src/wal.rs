//! The write-ahead log: a file of fixed size, in which a commit costs one page and one sync.
//!
//! A record is its lap, its length, a CRC-32 of its content, and the content. The database names the current lap, so
//! the commit that takes in a lap's records also makes them stale.

use std::fs::File;
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;

const SIZE: usize = 1 << 20;
const PAGE: usize = 4_096;

pub(crate) struct Wal {
    file: File,
    lap: u64,
    end: usize,
}

fn damaged() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "its write-ahead log is damaged")
}

impl Wal {
    /// Every block is written now, so that no later sync has to allocate one. Larger writes would make the kernel
    /// cache, and later flush, the file in larger pieces.
    pub fn create(path: &Path) -> io::Result<()> {
        let file = File::options().write(true).create(true).truncate(true).mode(0o600).open(path)?;
        (0..SIZE).step_by(PAGE).try_for_each(|at| file.write_all_at(&[0; PAGE], at as u64))?;
        file.sync_all()?;
        path.parent().map_or(Ok(()), |folder| File::open(folder)?.sync_all())
    }

    /// Opens it after the last whole record of `lap`.
    pub fn open(path: &Path, lap: u64) -> io::Result<Self> {
        let missing = |error: io::Error| io::Error::new(error.kind(), format!("{}: {error}", path.display()));
        let mut wal = Self { file: File::options().read(true).write(true).open(path).map_err(missing)?, lap, end: 0 };
        let bytes = wal.read(SIZE)?;
        while let Some((_, rest)) = wal.split(&bytes[wal.end..]) {
            wal.end = SIZE - rest.len();
        }
        // A crash can tear only the last record.
        if (wal.end..SIZE).any(|at| wal.split(&bytes[at..]).is_some()) { Err(damaged()) } else { Ok(wal) }
    }

    pub fn is_empty(&self) -> bool {
        self.end == 0
    }

    /// Returns `false`, having written nothing, if there is no room.
    pub fn append(&mut self, content: &[u8]) -> io::Result<bool> {
        if content.len() + 16 > SIZE - self.end {
            return Ok(false);
        }
        let (length, sum) = (content.len() as u32, crc32fast::hash(content));
        let record = [&self.lap.to_be_bytes()[..], &length.to_be_bytes(), &sum.to_be_bytes(), content].concat();
        self.file.write_all_at(&record, self.end as u64)?;
        self.file.sync_data()?;
        self.end += record.len();
        Ok(true)
    }

    /// Hands each record of this lap to `visit`, in order.
    pub fn replay(&self, mut visit: impl FnMut(&[u8]) -> io::Result<()>) -> io::Result<()> {
        let bytes = self.read(self.end)?;
        let mut rest = bytes.as_slice();
        while !rest.is_empty() {
            let (content, after) = self.split(rest).ok_or_else(damaged)?;
            visit(content)?;
            rest = after;
        }
        Ok(())
    }

    pub fn begin(&mut self, lap: u64) {
        (self.lap, self.end) = (lap, 0);
    }

    fn read(&self, length: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        match self.file.read_exact_at(&mut bytes, 0) {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Err(damaged()),
            read => read.map(|()| bytes),
        }
    }

    /// The content of the record with which `bytes` begin, and what follows it.
    fn split<'a>(&self, bytes: &'a [u8]) -> Option<(&'a [u8], &'a [u8])> {
        let (length, rest) = bytes.strip_prefix(&self.lap.to_be_bytes())?.split_first_chunk()?;
        let (sum, rest) = rest.split_first_chunk()?;
        let (content, rest) = rest.split_at_checked(u32::from_be_bytes(*length) as usize)?;
        (!content.is_empty() && crc32fast::hash(content) == u32::from_be_bytes(*sum)).then_some((content, rest))
    }
}
