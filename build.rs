fn main() {
    // PHP unloads extensions at shutdown, while the pool's thread and thread-local destructors
    // still point into this one.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
    println!("cargo::rerun-if-changed=build.rs");
}
