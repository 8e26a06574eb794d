fn main() {
    println!("cargo::rerun-if-env-changed=ROCKSDB_LIB_DIR");
    println!("cargo::rerun-if-env-changed=ROCKSDB_STATIC");
    println!("cargo::rustc-check-cfg=cfg(shared_rocksdb)");
    if std::env::var_os("ROCKSDB_LIB_DIR").is_some() && std::env::var_os("ROCKSDB_STATIC").is_none() {
        println!("cargo::rustc-cfg=shared_rocksdb");
    }
}
