//! Shows this replica's seals to the others, and stops the node if a majority contradicts one.

use actix::Context;
use leveret_model::ids::NodeName;
use leveret_model::shard::{Command, Dissent, Seal};

use super::ShardActor;
use crate::replica::Submission;

#[derive(Default)]
pub(super) struct Auditor {
    shown: Seal,
    dissent: Dissent,
}

impl ShardActor {
    pub(super) fn show_seal(&mut self, context: &mut Context<Self>) {
        let seal = self.shard.seal();
        if let Some(run) = self.replica.run().filter(|_| seal != self.auditor.shown) {
            self.auditor.shown = seal;
            let commands = vec![Command::Compare(self.node.cluster.node(), seal)];
            self.replica.submit(Submission { run, commands, weight: 0, reply: None }, context);
        }
    }

    pub(super) fn hear_dissent(&mut self, node: NodeName, seal: Seal) {
        tracing::error!(shard = %self.id, node, stamp = seal.time.0, "replicas disagree on the state of a shard");
        if self.auditor.dissent.outvotes(node, seal, self.node.cluster.members().len()) {
            tracing::error!(
                "this node stops, because the majority has another state: empty its data directory"
            );
            std::process::abort();
        }
    }
}
