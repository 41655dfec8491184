use super::*;

fn parse(dsn: &str, options: &[(&str, &str)]) -> Result<Config> {
    let options: Vec<_> = options.iter().map(|(name, value)| (name.as_bytes(), value.as_bytes())).collect();
    Config::parse(dsn.as_bytes(), &options)
}

fn servers(dsn: &str, options: &[(&str, &str)]) -> Servers {
    match parse(dsn, options) {
        Ok(Config { target: Target::Redis(servers), .. }) => servers,
        other => panic!("{dsn}: {other:?}"),
    }
}

fn login(dsn: &str, options: &[(&str, &str)]) -> [String; 2] {
    let servers = servers(dsn, options);
    assert_eq!(servers.addresses[0].to_string().trim_end_matches(":6379").trim_start_matches('/'), "host");
    [servers.login.username, servers.login.password]
        .map(|part| part.map_or(String::new(), |it| String::from_utf8(it.0).unwrap()))
}

fn refusal(dsn: &str, options: &[(&str, &str)]) -> String {
    match parse(dsn, options) {
        Err(Error::Configuration(message)) => message,
        other => panic!("{dsn}: {other:?}"),
    }
}

#[test]
fn defaults() {
    let expected = Config {
        target: Target::Memory,
        prefix: b"rate_limit:".to_vec(),
        timeout: 250_000,
        on_failure: OnFailure::Local,
        deny_cache: 100_000,
        lease: 0,
        size: None,
        shm_dir: "/dev/shm".into(),
    };
    assert_eq!(parse("memory://", &[]), Ok(expected));
    assert_eq!(servers("redis://host", &[]).connect_timeout, SECOND);
}

#[test]
fn spellings_of_one_store_have_one_identity() {
    for (identity, spellings) in [
        ("redis://host:6379/0", &[" REDIS://Host/\r\n", "valkey://u:p@host:6379/0/", "redis://host:?"][..]),
        ("redis://host:6379/1", &["\"redis://host/1\"", "\u{feff}'redis://host/1'\n"]),
        ("rediss://[::1]:6379/2", &["rediss://[0:0::1]/2", "valkeys://[::1]:6379/1?db=2"]),
        ("unix:///run/a@b.sock?db=2", &["unix://:p@//run/a@b.sock?db=2"]),
        ("redis+sentinel://a:26379,b:1/Main/0", &["redis+sentinel://b:1, a/Main/"]),
        ("rediss+cluster://a:6379,b:1", &["valkeys+cluster://b:1,a,a,/0"]),
        ("redis+cluster://a:6379/3", &["valkey+cluster://a?db=3"]),
    ] {
        for dsn in spellings.iter().chain([&identity]) {
            assert_eq!(servers(dsn, &[]).identity(), identity);
        }
    }
}

#[test]
fn the_dsn_of_another_client_means_what_it_does_there() {
    for (theirs, ours) in [
        ("tcp://h:1?database=2&read_write_timeout=-1&alias=a&persistent=1", "redis://h:1/2"),
        ("redis://h?dbindex=1&lazy=1&timeout=0&class=%5CRedis&retry_interval=2", "redis://h/1"),
        ("tls://me:pw@h?name=app&relay_context[use-cache]=1", "rediss://me:pw@h"),
        ("redis://h?scheme=tls", "rediss://h"),
        ("redis+unix:///run/r.sock?db=1", "unix:///run/r.sock?db=1"),
        ("unix:/run/r.sock", "unix:///run/r.sock"),
        ("redis:///run/r.sock", "unix:///run/r.sock"),
        ("redis://pw@/run/r.sock/3", "unix://:pw@/run/r.sock?db=3"),
        ("redis:?host[/run/r.sock:]&auth=p@s+s", "unix://:p@s s@/run/r.sock"),
        ("redis:me:pw@?host[h]&dbindex=3", "redis://me:pw@h/3"),
        ("redis://old@h?auth=pw", "redis://default:pw@h"),
        ("tcp://h?auth[pass]=pw&auth[user]=me&weight=1", "redis://me:pw@h"),
        ("redis://h?auth[0]=me&auth[1]=pw", "redis://me:pw@h"),
        ("redis:?host[b]&host[a][weight]=2", "redis://a"),
        ("redis:?host%5Ba%3A1%5D=&host[b]&redis_cluster=1", "redis+cluster://a:1,b"),
        ("valkey://a?cluster=true&failover=slaves", "redis+cluster://a"),
        ("redis://a?redis_cluster=0&redis_sentinel=", "redis://a"),
        ("redis:?host[a:26379]&redis_sentinel=main", "redis+sentinel://a/main"),
        ("redis://:pw@a:1/2?host[b:1]&sentinel_master=main", "redis+sentinel://:pw@a:1,b:1/main/2"),
        ("redis:?host[a:1]&sentinel=main&auth=pw", "redis+sentinel://:pw@a:1/main?sentinel_password=pw"),
        (
            "redis::pw@?host[a:1]&redis_sentinel=main&auth[]=me&auth[]=other",
            "redis+sentinel://:pw@a:1/main?sentinel_username=me&sentinel_password=other",
        ),
        ("rediss://h?ssl[verify_peer_name]=0&ssl[verify_peer]=0", "rediss://h?tls_verify=false"),
        ("rediss://h?context[stream][allow_self_signed]=true", "rediss://h?tls_verify=0"),
        ("rediss://h?ssl_cert_reqs=none", "rediss://h?tls_verify=off"),
        ("rediss://h?ssl[verify_peer]=0&tls_verify=true", "rediss://h"),
        ("tls://h?stream[verify_peer_name]=0&stream[cafile]=/ca", "rediss://h?tls_verify=ca&tls_ca=/ca"),
        (
            "rediss://h?ssl[local_cert]=/c&ssl[local_pk]=/k&ssl[peer_name]=n&ssl[SNI_enabled]=1",
            "rediss://h?tls_cert=/c&tls_key=/k&tls_name=n",
        ),
        ("redis://h?ssl[cafile]=/ca&tls_verify=false", "redis://h"),
    ] {
        assert_eq!(servers(theirs, &[]), servers(ours, &[]), "{theirs}");
    }
}

#[test]
fn shared_memory_by_name_or_path() {
    let target = |dsn| parse(dsn, &[("password", "for Redis")]).unwrap().target;
    assert_eq!(target("shm://My-app.1/?size=1M"), Target::Shared(PathOrName::Name("My-app.1".into())));
    assert_eq!(target("shm:///run/my%20app"), Target::Shared(PathOrName::Path("/run/my app".into())));
}

#[test]
fn passwords_as_typed() {
    for password in [
        "p@ss", "a:b", "a/b", "a#b", "a?b", "a?b=c", "@@", "1/2?x", "a+b c", "100%", "a,b", "a@/b",
        "a?name=b", "/a",
    ] {
        assert_eq!(login(&format!("redis://:{password}@host"), &[]), ["", password]);
        assert_eq!(login(&format!("redis://me:{password}@host/1?prefix=a@b"), &[]), ["me", password]);
        assert_eq!(login(&format!("redis://host:6379?password={password}"), &[]), ["", password]);
        assert_eq!(login(&format!("unix://:{password}@/host"), &[]), ["", password]);
    }
    assert_eq!(login("redis://m%40e:%2F%25@host", &[]), ["m@e", "/%"]);
    assert_eq!(login("redis://word@host", &[]), ["", "word"]);
    assert_eq!(login("redis://word@host", &[("password", "%41 ")]), ["word", "%41 "]);
    assert_eq!(login("redis://me:pw@host", &[("username", ""), ("password", "")]), ["me", "pw"]);
    assert_eq!(login("redis://:@host", &[]), ["", ""]);
}

#[test]
fn options_as_typed() {
    for text in ["0.5", ".5", "500ms", " 500 MS\n", "0.5s", "5.0E-1"] {
        assert_eq!(parse("shm://a?timeout=9", &[("timeout", text)]).unwrap().timeout, 500_000, "{text}");
    }
    for text in ["64M", "64mb", "64 MiB", "67108864", "65536K", "0.0625G"] {
        assert_eq!(parse("shm://a", &[("size", text)]).unwrap().size, Some(64 << 20), "{text}");
    }
    let config =
        parse("redis://h?on_failure=Deny&deny_cache=0&lease=50ms&prefix=&", &[("lease", "")]).unwrap();
    assert_eq!((config.on_failure, config.deny_cache, config.lease), (OnFailure::Deny, 0, 50_000));
    assert_eq!(config.prefix, b"");
}

#[test]
fn mistakes_are_explained_without_the_password() {
    for (dsn, cause) in [
        (" \n", "empty"),
        ("127.0.0.1:6379", "must start with a scheme"),
        (":hunter2@host", "must start with a scheme"),
        ("reddis+clustre://:hunter2@h", "did you mean \"redis+cluster\""),
        ("https://h", "expected one of shm, memory"),
        ("redis:6379", "must start with a scheme"),
        ("redis:?redis_sentinel=main", "no host"),
        ("redis:?host[a]&redis_sentinel=main&redis_cluster=1", "both Sentinel and Cluster"),
        ("redis:?host=a", "\"host\" is not in a form"),
        ("redis://h?redis_cluster=hunter2", "1 or 0"),
        ("redis://h?auth[]=a&auth[]=b&auth[]=hunter2", "auth[]=user"),
        ("redis://h?auth=a&hunter2=b", "%26"),
        ("redis://h?lazzy=1", "did you mean \"lazy\""),
        ("redis://h?leave_open=1", "expected one of prefix"),
        ("rediss://h?ssl[cafiel]=/ca.pem", "did you mean \"cafile\""),
        ("rediss://h?ssl[passphrase]=hunter2", "unencrypted"),
        ("rediss://h?ssl[peer_fingerprint]=ab", "fingerprint"),
        ("rediss://h?tls_verify=flase", "true, false or ca"),
        ("redis://", "no host"),
        ("redis://:hunter2@", "no host"),
        ("redis://me:hunter2", "port"),
        ("redis://:hunter2", "host"),
        ("redis://h:0", "port"),
        ("redis://h:65536", "port"),
        ("redis://::1:6379", "brackets"),
        ("redis://[nope]", "host"),
        ("redis://a,b", "several hosts"),
        ("redis://h/hunter2", "database"),
        ("redis+sentinel://h", "master's name"),
        ("redis://h:1?pasword=a@hunter2", "ambiguous"),
        ("redis://h?password=a&hunter2=b", "%26"),
        ("redis://h?hunter2", "name=value"),
        ("redis://h?timeout=1;password=hunter2", "\"timeout\""),
        ("redis://h?pasword=hunter2", "\"pasword\"; did you mean \"password\""),
        ("redis://h?timeout=0ms", "from 0.001 to 60 seconds"),
        ("redis://h?timeout=250", "from 0.001 to 60 seconds"),
        ("redis://h?lease=nan", "\"lease\""),
        ("redis://h?lease=-1", "\"lease\""),
        ("redis://h?on_failure=open", "local, allow, deny or throw"),
        ("redis://h?tls_ca=/ca.pem", "rediss://"),
        ("rediss://h?tls_key=/key.pem", "\"tls_cert\""),
        ("unix://redis.sock", "absolute"),
        ("unix:///a%00b", "control character"),
        ("memory://name", "no name"),
        ("memory://?clock=time", "second argument"),
        ("shm://", "needs a name"),
        ("shm://../etc", "needs a name"),
        ("shm://a%2Fb", "needs a name"),
        ("shm:///", "name a file"),
        ("shm:///run/myapp/", "name a file"),
        ("shm:///run/myapp/.", "name a file"),
        ("shm://a?size=32", "1M to 16G"),
        ("shm://a?size=17G", "1M to 16G"),
        ("shm://a?shm_dir=tmp", "absolute"),
        ("shm://a?prefix=a{}", "{}"),
    ] {
        let message = refusal(dsn, &[]);
        assert!(message.contains(cause) && !message.contains("hunter2"), "{dsn}: {message}");
    }
    assert!(refusal("memory://", &[("onFailure", "deny")]).contains("did you mean \"on_failure\""));
    assert!(!refusal("memory://", &[("password=hunter2", "1")]).contains("hunter2"));
    assert!(refusal(&format!("redis://{}", "?@".repeat(10_000)), &[]).contains("longer"));
}

#[test]
fn mutated_dsns_never_panic_and_refusals_never_show_the_password() {
    const PIECES: &[u8] = b"@:/?#&=,[]%. \0\xff0a";
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..20_000 {
        let seeds = [
            "redis://me:\u{1}@host:6379/1?timeout=1",
            "rediss+sentinel://:\u{1}@a:1,[::1]:2/main/3?size=1M",
            "redis+cluster://a,b?lease=1&password=\u{1}",
            "unix://:\u{1}@/a.sock?db=1",
            "rediss::\u{1}@?host[a:1]&redis_sentinel=main&ssl[verify_peer]=0&auth[]=me&auth[]=\u{1}",
        ];
        let mut dsn = random.choice(seeds).unwrap().as_bytes().to_vec();
        for _ in 0..random.usize(1..4) {
            let at = random.usize(..dsn.len());
            dsn.splice(at..at + random.usize(..2), random.choice(PIECES).copied().filter(|_| random.bool()));
        }
        let dsn = dsn.split(|&byte| byte == 1).collect::<Vec<_>>().join(&b"hunter2"[..]);
        if let Err(error) = Config::parse(&dsn, &[]) {
            assert!(!error.to_string().contains("hunter2"), "{}: {error}", dsn.escape_ascii());
        }
    }
}

#[test]
fn debug_shows_no_password() {
    let dump = format!("{:?}", servers("redis+sentinel://:hunter2@h/m?sentinel_password=hunter2", &[]));
    assert!(
        dump.contains("password: Some((hidden))") && !dump.contains("hunter2") && !dump.contains("104, 117")
    );
}
