fn main() -> std::process::ExitCode {
    kubectl_addon::main()
}
