export default function announceServers() {
  if (process.env.BATCHWRIGHT_TEST_POSTGRES) return;
  console.warn("Skipping the PostgreSQL suites: set BATCHWRIGHT_TEST_POSTGRES to a database URL to run them.");
}
