//! RabbitMQ's definitions file: everything in the catalog that outlives a connection.

mod export;
mod file;
mod plan;

use std::collections::BTreeMap;
use std::time::Duration;

pub(crate) use export::{cluster_name_parameter, export};
pub use file::Definitions;
use leveret_broker::{Broker, Error, Name};
use leveret_model::catalog::CatalogCommand;
use serde::Serialize;

const RETRY: Duration = Duration::from_millis(50);

/// What an import makes of a queue or exchange that is there already, with other settings.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Existing {
    MustMatch,
    Stays,
}

#[derive(Debug, Default, Serialize)]
pub struct Summary {
    /// How many of each kind now hold.
    pub imported: BTreeMap<&'static str, u64>,
    pub skipped: Vec<Skipped>,
}

/// Something in the file that was not carried over.
#[derive(Debug, Serialize)]
pub struct Skipped {
    pub kind: &'static str,
    pub vhost: Option<Name>,
    pub name: String,
    pub reason: String,
    /// Without it, somebody can do more than they could before.
    pub restricts_access: bool,
}

#[derive(Default)]
pub(crate) struct Plan {
    commands: Vec<CatalogCommand>,
    summary: Summary,
}

impl Plan {
    /// All or nothing.
    pub async fn carry_out(self, broker: &Broker) -> Result<Summary, Error> {
        let holds = |command| broker.catalog(|catalog| catalog.would_change(command)) == Ok(false);
        if !self.commands.iter().all(holds) {
            broker.change(CatalogCommand::Batch(self.commands)).await?;
        }
        // Many tools do not show the answer.
        for Skipped { kind, vhost, name, reason, .. } in
            self.summary.skipped.iter().filter(|item| item.restricts_access)
        {
            tracing::warn!(kind, ?vhost, ?name, ?reason, "a restriction in the definitions is not enforced");
        }
        Ok(self.summary)
    }
}

/// Imports a file as a node starts, waiting for the cluster if need be. A queue or exchange that has been declared
/// anew since the file was written stays as it is, since that must not keep a node from restarting.
pub async fn import_at_boot(broker: &Broker, file: &[u8]) -> Result<Summary, Error> {
    let summary = loop {
        if broker.is_ready() {
            match Definitions::parse(file)?.plan(broker, None, Existing::Stays)?.carry_out(broker).await {
                Err(Error::Unavailable) => {}
                result => break result?,
            }
        }
        tokio::time::sleep(RETRY).await;
    };
    for Skipped { kind, vhost, name, reason, .. } in
        summary.skipped.iter().filter(|item| !item.restricts_access)
    {
        tracing::warn!(kind, ?vhost, ?name, ?reason, "not imported");
    }
    tracing::info!(counts = ?summary.imported, "imported the definitions");
    Ok(summary)
}
