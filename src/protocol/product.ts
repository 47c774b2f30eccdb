/** How the gateway names itself to clients and servers. A test holds the version to package.json. */
export const PRODUCT = { name: "gatehouse", version: "0.3.0" } as const;
