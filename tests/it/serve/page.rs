use super::*;

#[test]
fn a_browser_shows_names_as_text_and_draws_the_plots() {
    const HOSTILE: &str = "<img src=x onerror=document.title=1><script>a</script>&lt;";
    let (kafka, db) = (Kafka::shared(), Database::postgres());
    let (worker, name) = (Worker::start(&kafka, ""), format!("<marquee>{}", kafka.prefix));
    db.sql(&format!(r#"CREATE TABLE "{HOSTILE}" (id int PRIMARY KEY); INSERT INTO "{HOSTILE}" VALUES (1), (2), (3)"#));
    worker.ask("POST /connectors", posted(&one_row(&kafka, &db).set("name", &name)), 201);
    worker.process.wait_until("both tables and some history", || {
        let status = worker.get("/status")["connectors"][0].clone();
        status["phase"] == "streaming" && status["tables"][1].is_object() && status["history"][3].is_object()
    });

    let profile = format!("--user-data-dir={}", worker.process.folder().join("profile").display());
    let url = format!("http://{}/", worker.address);
    let page = output_of(client("chromium").args([profile.as_str(), "--virtual-time-budget=1000", "--dump-dom", &url]));
    // The browser prints text with its markup escaped, and elements as they are.
    let text = |name: &str| name.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    let row = format!("<td>public.{}</td><td>3</td>", text(HOSTILE));
    for shown in
        [row.as_str(), &format!("<h2>{}</h2>", text(&name)), r#"data-status="green""#, r#"<path d="M"#, "Ended"]
    {
        assert!(page.contains(shown), "no {shown} in:\n{page}");
    }
    assert!(!page.contains("<img") && !page.contains("<marquee") && page.matches("<script").count() == 1, "{page}");
}
