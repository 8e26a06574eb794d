//! Lets an empty queue name stand for the last queue that the channel declared.

use amq_protocol::protocol::AMQPClass;
use amq_protocol::types::ShortString;

use crate::exception::{Exception, ReplyCode};
use crate::wire::method;

pub fn resolve(method: &mut AMQPClass, last_queue: Option<&ShortString>) -> Result<(), Exception> {
    let expand = |name: &mut ShortString| {
        if name.is_empty() {
            *name = last_queue
                .ok_or_else(|| ReplyCode::NotFound.because("no previously declared queue"))?
                .clone();
        }
        Ok(())
    };
    match method {
        method!(basic::Get { queue, .. })
        | method!(basic::Consume { queue, .. })
        | method!(queue::Purge { queue, .. })
        | method!(queue::Delete { queue, .. }) => expand(queue),
        method!(queue::Bind { queue, routing_key, .. })
        | method!(queue::Unbind { queue, routing_key, .. })
            if queue.is_empty() =>
        {
            expand(queue).and_then(|()| expand(routing_key))
        }
        _ => Ok(()),
    }
}
