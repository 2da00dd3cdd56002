fn main() -> std::process::ExitCode {
    quorate::Suite::new()
        .folder("scenarios")
        .built_in("tls/strangers-refused")
        .rust("{name: mine/key-survives, lab: containers}", async |run| {
            run.client("leader").await?.put("greeting", "hello", None).await?;
            run.step("kill: leader").await?;
            run.step("expect: {quorum: true, within: 8s}").await?;
            let read = run.client("leader").await?.get("greeting", None).await?;
            run.ensure(read.count() == 1, "the greeting", "no such key")
        })
        .main()
}
