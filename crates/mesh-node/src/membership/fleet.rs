//! Finding the mesh of this node's fleet, with a certificate in place of an invite.

use std::sync::Arc;
use std::time::Duration;

use mesh_net::{Discovery, Expected};

use super::door::{self, Answer, Knock};
use super::new_raft_id;
use crate::life::Life;
use crate::node::Node;
use crate::store::Settings;
use crate::{Result, refusals};

pub async fn seek(node: Arc<Node>, life: Arc<Life>) {
    let discovery = node.settings().uses_mdns().then(Discovery::browse).and_then(Result::ok);
    let (mut pause, mut last_failure) = (Duration::from_millis(100), None);
    loop {
        let failure = try_doors(&node, &life, discovery.as_ref()).await.err();
        if let Some(problem) = failure.as_ref().filter(|_| failure != last_failure) {
            tracing::warn!("the fleet did not admit this node: {problem}");
        }
        last_failure = failure;
        tokio::time::sleep(pause).await;
        pause = (pause * 2).min(Duration::from_secs(2));
    }
}

async fn try_doors(node: &Arc<Node>, life: &Arc<Life>, discovery: Option<&Discovery>) -> Result<()> {
    let mut settings = Settings { shutout: None, ..node.settings() };
    let Some(fleet) = settings.fleet()? else { return Ok(()) };
    node.bind(&mut settings)?;
    let sightings = discovery.map(Discovery::sightings).unwrap_or_default().into_values();
    let ours = sightings.filter(|sighting| sighting.fleet.as_ref() == Some(&fleet.fingerprint));
    let addresses =
        ours.flat_map(|sighting| sighting.addresses).chain(mesh_net::resolve(&settings.peers).await).collect();
    let profile = node.profile(&settings, new_raft_id());
    let knock = Knock::join(None, profile.clone());
    match door::knock(&life.identity, Expected::CertifiedBy(fleet), addresses, &knock).await {
        Ok(Answer::Admitted(ledger)) => {
            let (node, life) = (node.clone(), life.clone());
            // Moving ends the life that this task belongs to.
            let moving = tokio::spawn(async move {
                let _turn = node.turning.lock().await;
                if life.ended.is_cancelled() {
                    Ok(())
                } else {
                    node.move_into(&ledger, settings, profile.raft_id).await.map(drop)
                }
            });
            moving.await.unwrap_or(Ok(()))
        }
        Ok(Answer::Denied(denial)) => Err(refusals::denied(denial)),
        _ => Ok(()),
    }
}
