//! A transaction is one entry in the shard of its acks. Its publishes leave through that shard's outbox, so they
//! take effect with the acks or not at all.

use futures::future::try_join_all;
use leveret_cluster::MAX_PAYLOAD;
use leveret_model::codec::encoded_size;
use leveret_model::error::Error;
use leveret_model::ids::ShardId;
use leveret_model::message::Message;
use leveret_model::shard::{Command, Destinations, Outcome};

use super::plan::{Stretch, Way};
use super::{Session, Settle, Verdict};

/// Leaves room in the entry for what the proposer adds.
const MAX_TRANSACTION_BYTES: usize = MAX_PAYLOAD - (12 << 20);

impl Session {
    /// Refuses at once a publish that the commit would refuse.
    pub async fn check_publish(&self, message: &mut Message) -> Result<(), Error> {
        match self.plan(std::slice::from_mut(message)) {
            (_, Some(error)) => Err(self.node().refuse(self.run(), error).await),
            _ => Ok(()),
        }
    }

    /// Returns the messages that had no route, once the others have arrived or wait for a full queue.
    pub async fn commit(
        &self,
        mut messages: Vec<Message>,
        settles: Vec<Settle>,
    ) -> Result<Vec<(usize, Verdict)>, Error> {
        let (stretches, parcels) = self.route_all(&mut messages).await?;
        let mut settles: Vec<_> = self.settle_commands(settles).collect();
        let first_target = || parcels.first().map(|(_, destinations)| destinations[0].lane.shard);
        let home = settles.first().map(|(shard, _)| *shard).or_else(first_target).unwrap_or(ShardId(0));
        let mut commands: Vec<_> =
            settles.extract_if(.., |(shard, _)| *shard == home).map(|(_, command)| command).collect();
        commands.push(Command::Commit(self.vhost().clone(), parcels));
        if encoded_size(&commands) > MAX_TRANSACTION_BYTES {
            return Err(too_large());
        }

        // What was published before `tx.select` comes first.
        self.drain().await?;
        let Some((_, Outcome::Committed { next })) =
            self.shard(home).submit(self.run(), commands).await?.pop()
        else {
            unreachable!("a commit always has its outcome")
        };
        // Acks in other shards come after, so a crash can repeat a message but never lose one.
        let others = try_join_all(
            settles.into_iter().map(|(shard, command)| self.shard(shard).ask(self.run(), command)),
        );
        tokio::try_join!(
            others,
            self.shard(home).wait_until(self.run(), move |shard| shard.has_delivered(next))
        )?;

        let reached = self.send_replies(&messages, &stretches).await;
        let is_routed = |stretch: &Stretch| matches!(&stretch.way, Way::To { destinations, .. } if !destinations.is_empty());
        let unrouted =
            stretches.into_iter().filter(|stretch| !is_routed(stretch)).flat_map(|stretch| stretch.messages);
        Ok(unrouted
            .filter(|index| !reached.contains(index))
            .map(|index| (index, Verdict::Unroutable))
            .collect())
    }

    async fn route_all(
        &self,
        messages: &mut [Message],
    ) -> Result<(Vec<Stretch>, Vec<(Message, Destinations)>), Error> {
        let (mut stretches, mut error) = self.plan(messages);
        let (mut parcels, mut targets, mut done) = (Vec::new(), 0, 0);
        while done < stretches.len() && error.is_none() {
            let count;
            (count, error) = self.route(messages, &mut stretches[done..]).await;
            for Stretch { messages: span, way } in &stretches[done..done + count] {
                let Way::To { destinations, replaced } = way else { continue };
                let all: Destinations = replaced.iter().chain(destinations).cloned().collect();
                targets += all.len() * span.len();
                if targets * size_of::<Destinations>() > MAX_TRANSACTION_BYTES {
                    return Err(too_large());
                }
                parcels.extend(
                    messages[span.clone()]
                        .iter()
                        .filter(|_| !all.is_empty())
                        .map(|message| (message.clone(), all.clone())),
                );
            }
            done += count;
        }
        match error {
            Some(error) => Err(self.node().refuse(self.run(), error).await),
            None => Ok((stretches, parcels)),
        }
    }
}

fn too_large() -> Error {
    let limit = MAX_TRANSACTION_BYTES >> 20;
    Error::Invalid(
        format!("the transaction, with its routes, is larger than {limit} MiB: commit more often").into(),
    )
}
