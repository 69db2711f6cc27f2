import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import type { AddressInfo } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createAdaptorServer } from "@hono/node-server";
import { job, JobLauncher, openRepository, step, tasklet, ValidationError, type Job } from "batchwright";
import { csvReader } from "batchwright/files";
import { createJobRunner, type JobRunner } from "batchwright/operations";
import { createHandler } from "batchwright/server";
import type { Page } from "playwright-core";
import { beforeAll, beforeEach, expect, it, onTestFinished } from "vitest";
import { failureOf, numbers, range } from "../support/batch.ts";
import { TOKEN } from "../server/support.ts";
import { inBrowser, open, seriousFindings, shows } from "./browser.ts";

const { long, loose }: Record<"long" | "loose", Job> = await import(new URL("form-jobs.js", import.meta.url).href);

/** One repository and one server for all these tests. `state` is how the server behaves from the next request on. */
async function startSite() {
  const directory = mkdtempSync(join(tmpdir(), "batchwright-"));
  const repository = await openRepository(`sqlite:${join(directory, "test.db")}`);
  const real = createJobRunner(repository, [long, loose], { logDirectory: directory });
  const exits: Promise<void>[] = [];
  const runner: JobRunner = {
    ...real,
    async start(...args) {
      await site.state.launching;
      const started = await real.start(...args);
      exits.push(started.exited);
      return started;
    },
  };
  const server = createAdaptorServer({
    fetch(request: Request) {
      const { token = false, readOnly, isAway } = site.state;
      if (isAway) return new Response(null, { status: 502 });
      return createHandler({ repository, jobs: runner, token, readOnly })(request);
    },
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  const site = {
    directory,
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}/`,
    launcher: new JobLauncher(repository, { log: () => {} }),
    state: {} as { token?: string; readOnly?: boolean; isAway?: boolean; launching?: Promise<unknown> },
    async close() {
      server.close();
      await Promise.all(exits);
      await repository.close();
      rmSync(directory, { recursive: true, force: true });
    },
  };
  return site;
}

/** A promise, and what resolves it. The end of the test does so at the latest. */
function gate() {
  const opening = new AbortController();
  onTestFinished(() => opening.abort());
  return { opened: once(opening.signal, "abort"), open: () => opening.abort() };
}

const field = (page: Page, name: string) => page.getByLabel(name, { exact: true });
const notesOf = (page: Page, name: string) =>
  page.locator(".field", { has: field(page, name) }).locator(".field-notes");
const launch = (page: Page) => page.getByRole("button", { name: "Launch" }).click();
const section = (page: Page, name: string) => page.getByRole("banner").getByRole("link", { name }).click();
const rows = (page: Page) => expect.poll(() => page.locator("tbody tr").count());

async function search(page: Page, text: string) {
  await page.getByRole("searchbox").fill(text);
  await page.keyboard.press("Enter");
}

inBrowser("launching and searching", () => {
  let site: Awaited<ReturnType<typeof startSite>>;
  const at = (path: string, options?: Parameters<typeof open>[1]) => open(`${site.url}#/${path}`, options);
  const PHONE = { viewport: { width: 360, height: 740 } };

  beforeAll(async () => {
    site = await startSite();
    for (const n of range(1, 40)) await site.launcher.run(loose, { n: String(n) });
    await site.launcher.run(long, { name: "done", shops: [7, 20] });
    return () => site.close();
  });
  beforeEach(() => void (site.state = {}));

  it("keeps what was typed through Back and a reload, and puts no secret in the storage or the address", async () => {
    const { page, visit, troubles } = await at("jobs/long");
    const values = () => Promise.all(["name", "url", "dbPassword"].map((name) => field(page, name).inputValue()));
    await field(page, "name").fill("ab");
    await field(page, "url").fill("postgres://app:MARKER-one@db/sales");
    await field(page, "dbPassword").fill("MARKER-two");
    await field(page, "extra0").fill("mysql://app:MARKER-unfinished");
    await field(page, "extra1").fill('{ "apiKey" :  "MARKER-json" }');
    await launch(page);
    await shows(notesOf(page, "name"), "Too small");

    await visit("jobs/loose");
    await field(page, "Parameters").fill("branch=north\napiToken = MARKER-three");
    await visit("executions");
    await search(page, "dbPassword=MARKER four");
    await shows(page.getByRole("search"), "dbPassword=***");
    expect(page.url()).not.toMatch(/MARKER|four/);
    await page.evaluate("history.go(-3)");
    await expect.poll(values).toEqual(["ab", "postgres://app:MARKER-one@db/sales", "MARKER-two"]);
    const stored = await page.evaluate(
      "JSON.stringify([sessionStorage, localStorage, history.state, document.cookie])",
    );
    expect(stored).toContain("north");
    expect(stored).not.toContain("MARKER");

    await page.reload();
    await expect.poll(values).toEqual(["ab", "", ""]);
    await shows(notesOf(page, "name"), "Too small");
    await shows(notesOf(page, "dbPassword"), "Enter it again");
    await page.getByRole("button", { name: "Clear" }).click();
    await expect.poll(values).toEqual(["", "", ""]);
    await visit("jobs/loose");
    expect(await field(page, "Parameters").inputValue()).toBe("branch=north");
    expect(troubles.filter((trouble) => !trouble.includes("400"))).toEqual([]);
  });

  it("keeps the values and gives the reason, after signing in again and on a read-only server", async () => {
    const { page } = await at("jobs/loose");
    const form = page.getByRole("region", { name: "Launch" });
    await field(page, "Parameters").fill("password=typed");
    await page.route("**/api/executions", (route) => ((site.state = { token: TOKEN }), route.continue()), { times: 1 });
    await launch(page);
    await field(page, "Token").fill(TOKEN);
    await page.keyboard.press("Enter");
    await shows(form, "you had to sign in again");
    expect(await field(page, "Parameters").inputValue()).toBe("password=typed");

    site.state = { readOnly: true };
    await launch(page);
    await shows(page.getByRole("banner"), "Read-only");
    await shows(form.getByRole("alert"), "This server is read-only.");
    expect(await field(page, "Parameters").inputValue()).toBe("password=typed");
  });

  it("brings a refusal into view with the focus, and drops it when the values change", async () => {
    const { page } = await at("jobs/long", PHONE);
    await field(page, "shops").fill("7");
    await page.getByRole("button", { name: "Add an item to shops" }).click();
    await field(page, "shops").nth(1).fill("20");
    await field(page, "name").fill("done");
    await field(page, "name").press("Enter");
    await shows(page.locator(":focus").getByRole("alert"), /already complete/);
    const { y = -1, height = 0 } = (await page.getByRole("alert").boundingBox()) ?? {};
    expect([y > 0, y + height < 680]).toEqual([true, true]);
    expect(await seriousFindings(page)).toEqual([]);

    await field(page, "name").fill("other");
    await expect.poll(() => page.getByRole("alert").count()).toBe(0);
  });

  it("blames the right item of a list, and asks for a required one", async () => {
    const { page } = await at("jobs/long");
    await field(page, "name").fill("listed");
    await launch(page);
    await shows(notesOf(page, "shops"), "Enter a value.");
    for (const [index, text] of ["1", "2", "x"].entries()) {
      if (index > 0) await page.getByRole("button", { name: "Add an item to shops" }).click();
      await field(page, "shops").nth(index).fill(text);
    }
    await launch(page);
    await shows(notesOf(page, "shops"), /^Item 3: [^;]*$/);
    await field(page, "shops").first().fill("");
    await launch(page);
    await shows(notesOf(page, "shops"), /^Item 3: [^;]*$/);
  });

  it("hints at a date's format, and shows all errors at once, with those of dates that do not exist", async () => {
    const { page } = await at("jobs/long");
    await shows(notesOf(page, "at"), "Format: YYYY-MM-DD");
    await field(page, "name").fill("ab");
    await field(page, "day").fill("0026-12-15");
    await field(page, "at").fill("2026-02-30");
    await launch(page);
    const errors = { name: "Too small", shops: "Enter a value", day: "a day that exists", at: "a day that exists" };
    for (const [name, error] of Object.entries(errors)) await shows(notesOf(page, name), error);

    await field(page, "day").fill("");
    await field(page, "day").pressSequentially("02302026");
    await launch(page);
    await shows(notesOf(page, "day"), "Enter a whole day that exists.");
  });

  it("shows no rows that contradict a filter which was changed during an outage", async () => {
    const { page } = await at("executions?job=loose");
    await rows(page).toBeGreaterThan(39);
    site.state = { isAway: true };
    await page.getByRole("button", { name: "Stopped" }).click();
    await shows(page.getByRole("main"), "This could not be loaded");
    await rows(page).toBe(0);
  });

  it("replaces a parameter's value in the search, and takes Back through the filters", async () => {
    const { page } = await at("executions");
    await search(page, "shops=7,20");
    await shows(page.locator("tbody"), /^long #41[^#]*$/);
    await search(page, "shops=[ 8 ]");
    await shows(page.getByRole("main"), "No execution matches");
    await page.goBack();
    await shows(page.locator("tbody"), /^long #41[^#]*$/);
  });

  it("signs in at the page of a deep link that ends in a token", async () => {
    site.state = { token: TOKEN };
    const { page } = await at(`executions/41?tab=parameters#token=${TOKEN}`);
    await shows(page.getByRole("main"), /long #41[^]*Identifying/);
    expect(page.url()).toBe(`${site.url}#/executions/41?tab=parameters`);
  });

  it("goes Back from a run to the same place in a filtered list", async () => {
    const { page } = await at("executions");
    await page.getByLabel("Job", { exact: true }).selectOption("loose");
    await expect.poll(() => page.getByRole("link", { name: "long #41" }).count()).toBe(0);
    const run = page.getByRole("link", { name: "loose #3", exact: true });
    await run.scrollIntoViewIfNeeded();
    await run.hover();
    const top = await page.evaluate<number>("scrollY");
    await run.click();
    await shows(page.getByRole("heading", { level: 1 }), "loose #3");
    await expect.poll(() => page.evaluate("scrollY")).toBe(0);
    await page.goBack();
    await expect.poll(() => page.evaluate("[scrollY, location.hash]")).toEqual([top, "#/executions?job=loose"]);
    expect(top).toBeGreaterThan(500);
  });

  it("leaves you on the page that you went on to after a launch", async () => {
    const { opened, open: letStart } = gate();
    site.state = { launching: opened };
    const { page } = await at("jobs/loose");
    await launch(page);
    await section(page, "Locks");
    await shows(page.getByRole("heading", { level: 1 }), "Locks");
    letStart();
    await shows(page.getByRole("alert"), /loose has started. Open execution #\d+/);
    expect(page.url()).toBe(`${site.url}#/locks`);
  });

  it("withdraws a notice when its cause has passed", async () => {
    const { opened, open: finish } = gate();
    const running = await site.launcher.start(job("loose", { steps: [tasklet("only", () => opened.then(() => {}))] }), {
      n: "held",
    });
    const { page } = await at("jobs/loose");
    const form = page.getByRole("region", { name: "Launch" });
    await field(page, "Parameters").fill("n=1");
    await page.route("**/api/executions", (route) => ((site.state = { isAway: true }), route.continue()), { times: 1 });
    await launch(page);
    await shows(form.getByRole("alert"), "502");
    site.state = {};
    await shows(form, "The server is back");
    await expect.poll(() => page.getByRole("alert").count()).toBe(0);

    await field(page, "Parameters").fill("n=held");
    await launch(page);
    await shows(form.getByRole("alert"), /running/);
    finish();
    await running.completion;
    await shows(form, "It no longer is");
    expect(await form.getByRole("alert").count()).toBe(0);
  });

  it("groups rejects by reason, and pages through them both ways", async () => {
    const load = step("load", { skip: { limit: 200 } })
      .read(numbers(130))
      .process((n) => {
        throw new ValidationError(n > 120 ? `Order ${n} has no customer` : `No rate for "C${n}"`);
      })
      .write(() => {});
    const { id } = await site.launcher.run(job("dirty", { steps: [load] }));
    const { page } = await at(`executions/${id}?tab=rejects`, PHONE);
    const position = page.getByRole("region", { name: "Rejects" }).getByRole("status");
    const follow = (name: string) => page.getByRole("link", { name }).click();
    await shows(page.getByRole("region", { name: "Reasons" }), /No rate for "…"\D+120\s+Order … has no customer\D+10/);
    await follow("No rate");
    await shows(position, "1–50 of 120 rejects");
    await follow("Next page");
    await shows(position, "51–100 of 120");
    await follow("Next page");
    await shows(position, "101–120 of 120");
    expect(await seriousFindings(page)).toEqual([]);
    expect(await page.evaluate("document.documentElement.scrollWidth")).toBe(360);
    await follow("Previous page");
    await shows(position, "51–100 of 120");
  });

  it("follows the log of a run", async () => {
    const { opened, open: goOn } = gate();
    const talk = tasklet("talk", async ({ log }) => {
      log.warn("<b>Early</b>");
      await opened;
      for (const n of range(1, 80)) log.info(`Late ${n}`);
    });
    const running = await site.launcher.start(job("talker", { steps: [talk] }));
    const { page, troubles } = await at(`executions/${running.executionId}?tab=log`, PHONE);
    const log = page.getByRole("log");
    await shows(log, /warn\s+talk <b>Early<\/b>/);
    await shows(page.getByRole("status", { name: "Status" }), "Running");
    expect(await seriousFindings(page)).toEqual([]);
    goOn();
    await running.completion;
    await shows(log, /Late 80[^]*Job "talker" ended as COMPLETED/);
    expect(await page.evaluate("document.querySelector('[role=log]').scrollTop")).toBeGreaterThan(1000);
    expect(await page.evaluate("document.documentElement.scrollWidth")).toBe(360);
    await page.getByRole("button", { name: "Warnings and errors" }).click();
    await expect.poll(() => log.locator("> div").count()).toBe(1);
    expect(troubles).toEqual([]);
  });

  it("shows a failure's whole file and line on a phone", async () => {
    const path = join(site.directory, `${"a-long-name-".repeat(12)}.csv`);
    writeFileSync(path, "id\n1\n");
    const load = step("load")
      .read(csvReader(path))
      .process(() => Promise.reject(new Error("No.")))
      .write(() => {});
    await failureOf(site.launcher.run(job("broken", { steps: [load] })));
    const { page } = await at("", PHONE);
    const place = page.getByText(`${path}:2`, { exact: true });
    await place.waitFor();
    const [inner, outer] = [await place.boundingBox(), await place.locator("..").boundingBox()];
    expect(inner!.y + inner!.height).toBeLessThanOrEqual(outer!.y + outer!.height);
    expect(inner!.x + inner!.width).toBeLessThanOrEqual(360);
  });
});
