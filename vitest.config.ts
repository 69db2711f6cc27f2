import { fileURLToPath } from "node:url";
import { defineConfig } from "vitest/config";

const src = fileURLToPath(new URL("src", import.meta.url));

export default defineConfig({
  // Tests in this process run the source. The processes that they start run the built package.
  resolve: { alias: [{ find: /^batchwright(\/\w+)?$/, replacement: `${src}$1/index.ts` }] },
  test: {
    include: ["test/**/*.test.ts"],
    globalSetup: "test/support/announce-servers.ts",
    testTimeout: 60_000,
    hookTimeout: 60_000,
    expect: { requireAssertions: true, poll: { timeout: 30_000, interval: 10 } },
  },
});
