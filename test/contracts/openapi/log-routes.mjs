// Preloaded into a gateway, this logs each route that either of its listeners adds.
import { subscribe } from "node:diagnostics_channel";

subscribe("fastify.initialization", ({ fastify }) => {
  fastify.addHook("onRoute", ({ method, url }) => console.error(JSON.stringify({ msg: "route", method, url })));
});
