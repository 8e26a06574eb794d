//! Pairs each request with its reply, so that calls are typed.

use amq_protocol::protocol::{AMQPClass, basic, channel, confirm, connection, exchange, queue};

pub trait Method: Sized {
    fn into_class(self) -> AMQPClass;
    fn from_class(class: AMQPClass) -> Option<Self>;
}

pub trait Request: Method {
    type Reply: Method;
}

macro_rules! methods {
    ($class:ident, $module:ident: $($name:ident $(-> $reply:ident)?),*) => {$(
        impl Method for $module::$name {
            fn into_class(self) -> AMQPClass {
                AMQPClass::$class($module::AMQPMethod::$name(self))
            }

            fn from_class(class: AMQPClass) -> Option<Self> {
                match class {
                    AMQPClass::$class($module::AMQPMethod::$name(method)) => Some(method),
                    _ => None,
                }
            }
        }
        $(
            methods!($class, $module: $reply);
            impl Request for $module::$name {
                type Reply = $module::$reply;
            }
        )?
    )*};
}

methods!(Connection, connection: Start, StartOk -> Tune, TuneOk, Open -> OpenOk, Close -> CloseOk);
methods!(Channel, channel: Open -> OpenOk, Close -> CloseOk);
methods!(Exchange, exchange: Declare -> DeclareOk, Delete -> DeleteOk);
methods!(Queue, queue: Declare -> DeclareOk, Bind -> BindOk, Delete -> DeleteOk);
methods!(Basic, basic: Qos -> QosOk, Consume -> ConsumeOk, Get, Publish);
methods!(Confirm, confirm: Select -> SelectOk);
