//! `kitbag sync --detect`

mod sandboxes;

use crate::clients::importing::read_json;
use crate::support::*;

fn make_sqlite(world: &World, path: &str) {
    let program = "import sqlite3, sys; sqlite3.connect(sys.argv[1]).executescript(\
        \"create table t (a); insert into t values ('from SQLite')\")";
    world.program(tools::python()).args(["-c", program]).arg(world.write(path, "")).run().ok();
}

/// `NAME: REASON` of each proposal, none of which is taken.
fn proposed(world: &World) -> (Vec<String>, Output) {
    let output = world.bare(&["sync", "--detect", "--json"]).run_with_input("n\n").ok();
    let line = |it: &Value| format!("{}: {}", it["name"], it["reason"]).replace('"', "");
    (output.json()["detected"].as_array().unwrap().iter().map(line).collect(), output)
}

fn all_of_the_harness(world: &World) -> String {
    files_under(&world.path(".ciri")).iter().map(|file| world.read(file)).collect()
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_real_postgres_answers_after_one_command() {
    let postgres =
        Postgres::start("CREATE TABLE pets (name text); INSERT INTO pets VALUES ('Rex')");
    let mut world = World::without_harness();
    world.set_env("DATABASE_URL", "sqlite:///the-shell-s-own");
    world.write(
        ".env",
        format!("STRIPE_KEY=not-for-sql\nDATABASE_URL=\"{}?schema=public\"\n", postgres.url),
    );
    let output = world.bare(&["sync", "--detect", "--yes"]).run().ok();
    let query = ["call", "sql__query", "sql=SELECT name FROM pets"];
    assert_contains(world.bare(&query).run().ok().stdout, "Rex");
    assert_lacks(output.all() + &all_of_the_harness(&world), Postgres::PASSWORD);
    let sandbox = json!({"database": "${DATABASE_URL}", "optional": true});
    let entry = json!({"env": {"DATABASE_URL": "${DATABASE_URL}"}, "sandbox": sandbox, "valuesFile": ".env"});
    assert_eq!(read_json(&world, ".ciri/settings.json"), json!({"toolkits": {"sql": entry}}));
    assert_eq!(proposed(&world).0, [""; 0]);

    // The same server, as other projects write it.
    let port = postgres.url.rsplit([':', '/']).nth(1).unwrap();
    let compose = format!(
        "x-login: &login {{POSTGRES_USER: tester, POSTGRES_PASSWORD: '${{PASS:?}}'}}\nservices:\n  db:\n    \
         image: postgres:17\n    ports: ['127.0.0.1:${{PORT:-{port}}}:5432']\n    environment:\n      \
         <<: *login\n      POSTGRES_DB: postgres\n"
    );
    world.write("compose.yaml", compose);
    for variables in [
        "",
        "URL=postgres://tester:${PASS}@db:5432/postgres",
        &format!(
            "DB_CONNECTION=pgsql\nDB_HOST=localhost\nDB_PORT={port}\nDB_USERNAME=tester\nDB_NAME=postgres\nDB_PASSWORD=#"
        ),
    ] {
        world.bare(&["remove", "sql", "--yes"]).run().ok();
        world.write(".env", format!("PASS=#\n{variables}").replace('#', Postgres::PASSWORD));
        let report = world.bare(&["sync", "--detect", "--yes", "--json"]).run().ok().json();
        assert_eq!(report["detected"].as_array().unwrap().len(), 1, "{variables}");
        assert_contains(world.bare(&query).run().ok().stdout, "Rex");
        assert_lacks(all_of_the_harness(&world), Postgres::PASSWORD);
    }
}

#[test]
fn a_sqlite_file_answers_and_what_lacks_a_secret_waits_for_it() {
    let world = World::without_harness();
    make_sqlite(&world, "app.db");
    let service = "image: postgres\n    ports: [{target: 5432, published: 5433}]\n    \
        environment: [POSTGRES_PASSWORD=hunter2]";
    world.write("docker-compose.yml", format!("services:\n  db:\n    {service}\n"));
    let output = world.bare(&["sync", "--detect"]).run_with_input("y\n").ok();
    assert_contains(&output.stderr, "set DB_PASSWORD in");
    assert_lacks(output.all() + &all_of_the_harness(&world), "hunter2");
    assert_eq!(world.status("sql")["state"], "disabled");
    let rows = world.bare(&["call", "sql-app__query", "sql=SELECT a FROM t"]).run().ok();
    assert_contains(rows.stdout, "from SQLite");
    assert_eq!(proposed(&world).0, [""; 0]);
}

#[test]
fn a_whole_stack_is_proposed_and_without_a_yes_nothing_is_added() {
    let world = World::without_harness();
    world.write(".env", "\u{feff}export DATABASE_URL='postgres://me:hunter2@localhost/app'\r\n\
        DIRECT_URL=postgresql://me:hunter2@127.0.0.1:5432/app\r\nPROD_DB=mysql://me:hunter2@far/app\r\n\
        CACHE=redis://:hunter2@localhost\r\nNOTION_API_KEY=hunter2\r\nhunter2\r\n");
    world.write(".env.example", "SLACK_BOT_TOKEN=\n");
    world.write("compose.yml", "services:\n  pg: {image: postgres, ports: ['5432:5432']}\n  \
        docs: {image: 'docker.io/library/mongo:8'}\n  hidden: {image: mariadb}\n  web: {build: .}\n");
    world.write("compose.override.yml", "services:\n  docs: {ports: ['27018:27017']}\n");
    world.write("docker-compose.yml", "services: [hunter2");
    make_sqlite(&world, "data/dev.sqlite3");
    make_sqlite(&world, "node_modules/theirs.db");
    world.write("Thumbs.db", "not a database, whatever its name says");
    for args in [&["init"][..], &["remote", "add", "origin", "https://me:hunter2@github.com/a/b"]] {
        world.program("git").args(args).run().ok();
    }

    let (proposals, output) = proposed(&world);
    assert_eq!(
        proposals,
        [
            "sql: DATABASE_URL in .env names a PostgreSQL server",
            "redis: CACHE in .env names a Redis server",
            "mongodb: compose.yml runs MongoDB as `docs`",
            "sql-data-dev: data/dev.sqlite3 is a SQLite database",
            "git: this is a git repository with a remote",
            "github: a git remote is on github.com",
            "slack: .env.example has SLACK_BOT_TOKEN",
            "notion: .env has NOTION_API_KEY",
        ]
    );
    for note in
        ["PROD_DB looks like production", "`hidden` publishes no port", ".env:6", "is not YAML"]
    {
        assert_contains(&output.stderr, note);
    }
    assert_lacks(output.all(), "hunter2");
    // Those are archived.
    assert_lacks(output.all(), "@modelcontextprotocol/server-");
    assert_contains(output.all(), "https://api.githubcopilot.com/mcp/");
    assert!(!world.path(".ciri").exists());
}

#[test]
fn neither_an_untrusted_project_nor_the_home_folder_is_changed() {
    let world = World::new();
    make_sqlite(&world, "app.db");
    let detect = || world.bare(&["sync", "--detect", "--yes"]);
    assert_contains(detect().run().exits(2).stderr, "kitbag trust");
    assert_eq!(all_of_the_harness(&world), "");
    assert_contains(detect().current_dir(&world.home).run().exits(2).stderr, "not a project");
}

#[test]
fn an_override_file_s_tags_take_away_or_replace_what_the_main_file_says() {
    let world = World::without_harness();
    let main = "services:\n  pg: {image: postgres, ports: ['5432:5432']}\n  \
        cache: {image: redis, ports: ['6379:6379']}\n  docs: {image: mongo, ports: ['27017:27017']}\n  \
        shop: {image: mysql, ports: ['3306:3306'], environment: {MYSQL_PASSWORD: hunter2}}\n";
    world.write("compose.yml", main);
    let changes = "services:\n  pg:\n    ports: !reset []\n  cache:\n    ports: !override ['8001:8001']\n  \
        docs: !reset null\n  shop:\n    environment:\n      MYSQL_PASSWORD: !reset null\n";
    world.write("compose.override.yml", changes);
    let (proposals, output) = proposed(&world);
    assert_eq!(proposals, ["mysql: compose.yml runs MySQL as `shop`"]);
    assert_eq!(output.json()["detected"][0]["needs"], json!([]));
    assert_contains(&output.stderr, "`pg` publishes no port");
    assert_contains(&output.stderr, "`cache` publishes no port");
}

#[test]
fn a_credential_with_no_toolkit_is_named_once_and_the_application_s_own_are_not() {
    let world = World::new();
    let names = "JIRA_API_TOKEN STRIPE_SECRET_KEY NEXT_PUBLIC_STRIPE_KEY SENTRY_DSN LINEAR_API_KEY \
                 GH_TOKEN JWT_SECRET SECRET_KEY APP_KEY DB_PASSWORD JIRA_URL";
    world.write(".env", names.replace(' ', "=hunter2\n") + "=hunter2\n");
    world.scripted("linear", json!({}));
    let output = world.command(&["sync", "--detect"]).run_with_input("n\n").ok();
    let named = output.stderr.split("`kitbag find ").skip(1).filter_map(|it| it.split('`').next());
    assert_eq!(named.collect::<Vec<_>>(), ["jira", "stripe", "sentry"]);
    assert_contains(&output.stderr, ".env has JIRA_API_TOKEN");
    assert_contains(&output.stderr, "`kitbag new jira`");
    assert_lacks(output.all(), "hunter2");
}
