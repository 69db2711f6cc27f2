import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import axe from "axe-core";
import { chromium, type Browser, type BrowserContextOptions, type Locator, type Page } from "playwright-core";
import { afterAll, beforeAll, describe, expect, onTestFinished } from "vitest";
import type { testProject } from "../support/processes.ts";

const executablePath =
  process.env.BATCHWRIGHT_TEST_CHROMIUM ??
  (process.env.PATH ?? "")
    .split(delimiter)
    .flatMap((directory) => ["chromium", "chromium-browser", "google-chrome"].map((name) => join(directory, name)))
    .find((path) => existsSync(path));

let browser: Browser;

/** Declares a suite that needs Chromium, and is skipped without it. */
export function inBrowser(name: string, suite: () => void) {
  if (!executablePath)
    console.warn(`Skipping "${name}": put chromium on PATH, or set BATCHWRIGHT_TEST_CHROMIUM to it.`);
  describe.skipIf(!executablePath)(name, { timeout: 180_000 }, () => {
    beforeAll(async () => {
      const args = [
        "--disable-gpu",
        "--disable-quic",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
      ];
      browser = await chromium.launch({ executablePath, args });
    });
    afterAll(() => browser.close());
    suite();
  });
}

/** Starts `batchwright serve` in a project, on a free port unless the arguments name one. */
export async function serve(
  project: ReturnType<typeof testProject>,
  args: readonly string[],
  env?: Record<string, string>,
) {
  const server = project.start(["serve", "--port", "0", "--json", ...args], { env });
  const [line] = await server.printed(/^\{"url".*\}$/m);
  const url: string = JSON.parse(line).url;
  return { url, end: server.end };
}

/** Opens an address. `troubles` gathers console errors, uncaught errors, dialogs, and requests to other origins. */
export async function open(url: string, options: BrowserContextOptions = {}) {
  const context = await browser.newContext({
    viewport: { width: 1280, height: 900 },
    reducedMotion: "reduce",
    ...options,
  });
  onTestFinished(() => context.close());
  const page = await context.newPage();
  const troubles: string[] = [];
  page.on("console", (message) => {
    if (message.type() === "error") troubles.push(message.text());
  });
  page.on("pageerror", (error) => void troubles.push(String(error)));
  page.on("dialog", (dialog) => void troubles.push(`A dialog opened: ${dialog.message()}`));
  context.on("request", (request) => {
    if (new URL(request.url()).origin !== new URL(url).origin) troubles.push(`It asked for ${request.url()}`);
  });
  await page.goto(url);
  const visit = (path: string) => page.goto(new URL(`#/${path}`, url).href);
  return { page, troubles, visit };
}

/** Waits until the element shows the text. */
export function shows(locator: Locator, text: string | RegExp) {
  return expect.poll(async () => (await locator.allInnerTexts()).join("\n"), { interval: 50 }).toMatch(text);
}

/** What axe finds serious or critical on the page as it is, in both themes. */
export async function seriousFindings(page: Page) {
  if (!(await page.evaluate("'axe' in window"))) await page.evaluate(axe.source);
  const findings: string[] = [];
  for (const colorScheme of ["dark", "light"] as const) {
    await page.emulateMedia({ colorScheme });
    const { violations } = await page.evaluate<axe.AxeResults>(
      "axe.run({ preload: false, resultTypes: ['violations'] })",
    );
    for (const { id, nodes } of violations.filter(({ impact }) => impact === "serious" || impact === "critical")) {
      findings.push(
        ...nodes.map(({ html, failureSummary }) => `${page.url()} ${colorScheme} ${id}: ${html} ${failureSummary}`),
      );
    }
  }
  return findings;
}
