// Writes contacts.csv, in which every 500th address is bad.
import { writeFileSync } from "node:fs";

const rows = Array.from({ length: Number(process.argv[2] ?? 20_000) }, (_, index) => {
  const n = index + 1;
  return `${n % 500 === 0 ? `nowhere-${n}` : `contact-${n}@example.com`},Contact ${n},2026-01-31\n`;
});
writeFileSync("contacts.csv", `email,name,joined\n${rows.join("")}`);
