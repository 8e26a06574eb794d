pub const KNOWN_TYPES: &str = "";
