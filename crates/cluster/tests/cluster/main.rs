mod cable;
mod failures;
mod fixture;
mod founding;
mod replication;
