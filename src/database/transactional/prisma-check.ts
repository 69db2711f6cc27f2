import type { QueryConfig } from "pg";
import { ambient } from "../ambient.ts";
import { refusal } from "./routed-connection.ts";

const UNEXTENDED =
  "A step used a Prisma client that lacks prismaExtension, and may send the step's queries along with a request's, " +
  "in the wrong transaction. Make the client with: new PrismaClient({ adapter }).$extends(prismaExtension)";

/** Refuses the query of a step that comes from Prisma's adapter, unless the extension has seen that step's code at work. */
export function checkPrisma(config: QueryConfig): void {
  const sender = ambient();
  if (!sender || sender.isPrismaChecked || !("rowMode" in config && config.types)) return;
  // The start and end of a transaction do not pass through an extension.
  if (!/^\s*(?:select|insert|update|delete|with)\b/i.test(config.text)) return;
  // Nothing but its caller tells such a query from Drizzle's.
  if (/\.performIO\b/.test(new Error().stack ?? "")) throw refusal(sender, UNEXTENDED);
  sender.isPrismaChecked = true;
}
