//! Changing a message that is held for later delivery.

use leveret_model::error::Error;
use leveret_model::shard::{Command, Named, Outcome};
use leveret_model::time::{Millis, Time};

use super::Session;

impl Session {
    /// False: no message has the id any more. True: it will never be delivered.
    pub async fn unschedule(&self, id: &str) -> Result<bool, Error> {
        self.change_held(id, Command::Unschedule).await
    }

    /// False: no message has the id any more.
    pub async fn reschedule(&self, id: &str, due: Time) -> Result<bool, Error> {
        if due > self.node().shards[0].now().after(Millis::LONGEST) {
            return Err(Error::Invalid("deliver_at is more than 10 years away".into()));
        }
        self.change_held(id, |named| Command::Reschedule(named, due)).await
    }

    async fn change_held(
        &self,
        id: &str,
        command: impl FnOnce(Box<Named>) -> Command,
    ) -> Result<bool, Error> {
        let named = self.named(id)?;
        let shard = self.shard(named.shard(self.node().shard_count()));
        match shard.ask(self.run(), command(Box::new(named))).await? {
            Some(Outcome::Forbidden(exchange)) => Err(self.forbidden(&exchange)),
            outcome => Ok(outcome.is_none()),
        }
    }
}
