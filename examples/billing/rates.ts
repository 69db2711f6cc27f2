export const REGIONS = ["DE", "JP", "NO", "OM"] as const;
export const PERCENT = { DE: 19, JP: 10, NO: 25, OM: 5 };
