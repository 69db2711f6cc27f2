export {
  BatchwrightModule,
  type BatchwrightAsyncOptions,
  type BatchwrightOptions,
  type BatchwrightWiring,
} from "./batchwright-module.ts";
export type { NestDashboardOptions } from "./dashboard-module.ts";
