fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=../../proto/cluster.proto");
    let descriptors = protox::compile(["cluster.proto"], ["../../proto"])?;
    // Without `bytes`, every payload would be copied out of its receive buffer.
    tonic_prost_build::configure().bytes(".").compile_fds(descriptors)?;
    Ok(())
}
