import { readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { globSync } from "tinyglobby";
import { defineConfig } from "vitest/config";

const root = fileURLToPath(new URL(".", import.meta.url));
const src = join(root, "src");

/** The slow projects that take whole files. A file belongs to the first that matches it. */
const BY_PATH = {
  browser: ["test/dashboard/**/*.test.ts"],
  package: ["test/examples/**/*.test.ts", "test/package/{blocks,guides}.test.ts"],
  crashes: [
    "test/{crash,durability}/**/*.test.ts",
    "test/**/*{crash,kill}*.test.ts",
    // These restart every reader and writer at each position, and resume the jobs that were killed under a release.
    "test/testing/our-*.test.ts",
    "test/repository/stored-formats.test.ts",
  ],
  processes: ["test/{cli,workers}/**/*.test.ts", "test/**/{*processes,serve,supervisors}.test.ts"],
};

/** These share out the tests of all other files, since most of those declare one suite on SQLite and on each server. */
const BY_TAG = { quick: "!server && !slow", servers: "server", slow: "slow && !server" };

const project = (name: string, options: object) => ({
  // Tests in this process run the source. The processes that they start run the built package.
  resolve: { alias: [{ find: /^batchwright(\/\w+)?$/, replacement: `${src}$1/index.ts` }] },
  test: {
    name,
    tags: [
      { name: "server", description: "Needs PostgreSQL, MariaDB, Redis or RabbitMQ." },
      { name: "slow", description: "Takes seconds, as on a large input or on thousands of cases." },
    ],
    // A slow test shares its core with another, and may take twice as long as it does alone.
    testTimeout: name === "quick" ? 60_000 : 180_000,
    hookTimeout: 60_000,
    // Each of the thousands of processes that tests start would spend 40 ms on a host's bundle of certificates.
    env: { NODE_EXTRA_CA_CERTS: "" },
    expect: { requireAssertions: true, poll: { timeout: 30_000, interval: 10 } },
    ...options,
  },
});

/** A new process for each file would take longer than most files' quick tests do. */
const SHARING_PROCESSES = {
  isolate: false,
  setupFiles: "test/support/fresh-modules.ts",
  restoreMocks: true,
  unstubEnvs: true,
};

const paths = Object.values(BY_PATH);

const ALL = ["test/**/*.test.ts"];
/** Each project compiles src/ anew, so the one for slow tests is spared the files that cannot have any. */
const MENTIONING_SLOW = globSync(ALL, { cwd: root }).filter((file) => readFileSync(join(root, file)).includes("slow"));

const NAMED = [
  ...Object.entries(BY_PATH).map(([name, include], index) =>
    project(name, { include, exclude: paths.slice(0, index).flat() }),
  ),
  ...Object.entries(BY_TAG).map(([name, filter]) =>
    project(name, {
      include: name === "slow" ? MENTIONING_SLOW : ALL,
      exclude: paths.flat(),
      tagsFilter: [filter],
      ...(name === "quick" && SHARING_PROCESSES),
    }),
  ),
];

/** A run of all the projects is made as one, which compiles src/ once and loads each file once. */
const isWhole = process.argv.includes("--project=*") || !process.argv.some((each) => each.startsWith("--project"));

export default defineConfig({
  test: {
    globalSetup: "test/support/prepare-servers.ts",
    // Tests often wait for a disk, a server or a timer, so it takes four to fill two cores. Many more would use up a
    // server's connections.
    maxWorkers: 4,
    projects: isWhole ? [project("all", { include: ALL })] : NAMED,
  },
});
