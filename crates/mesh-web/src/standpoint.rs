//! Where the server stands. A worktree is often removed while the page that was started in it is still open.

use std::path::PathBuf;

use mesh_client::{Client, Options, Result, git_problem};
use mesh_proto::Repository;

pub struct Standpoint {
    options: Options,
    /// Its checkout, and then the main checkout of that clone. Outside a repository there is none.
    checkouts: Vec<PathBuf>,
    /// As it was at the start. Its id is empty outside a repository.
    pub repository: Repository,
}

impl Standpoint {
    pub fn of(client: &Client) -> Result<Self> {
        let caller = client.caller_anywhere()?;
        let mut checkouts = Vec::new();
        if client.is_in_repository() {
            let repo = client.repo()?;
            checkouts = vec![repo.root().to_owned(), repo.source_checkout().map_err(git_problem)?.root().to_owned()];
        }

        // An open page must not count as a session's activity, nor restart the node after `meshctl down`.
        let options =
            Options { session: None, agent: None, autostart: false, progress: None, ..client.options.clone() };
        Ok(Self { options, checkouts, repository: Repository { id: caller.repo, name: caller.repo_name } })
    }

    /// A new client sees the branch and the settings as they are now, and a node that has restarted.
    pub fn client(&self) -> Result<Client> {
        let checkout = self.checkouts.iter().find(|checkout| checkout.join(".git").exists());
        Client::new(Options { dir: checkout.cloned().unwrap_or_else(|| "/".into()), ..self.options.clone() })
    }
}
