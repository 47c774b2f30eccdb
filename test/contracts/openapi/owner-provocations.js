// Ways to get each status of the routes under /owner.
import { Phone, pairingLink } from "../../features/devices/phone.js";
import { sendHttp } from "../../support/index.js";

let shared;

async function pair(gateway) {
  const link = await pairingLink(gateway);
  const phone = new Phone(gateway, link);
  return { phone, paired: await phone.pair(link) };
}

/** `gateway` must have the login and a pinned server `one`. Nothing is paired with `unpaired`. */
export function ownerProvocations({ name, method, path }, gateway, unpaired) {
  const route = path
    .replace("{file}", "style.css")
    .replace("{route}", method === "GET" ? "status" : method === "POST" ? "pins" : "access/x");
  const signed = async (phone, path, body) => phone.send("POST", path, body, await phone.signatureFor(path, body));
  const successes = {
    "POST /owner/pairing/options": async (phone) =>
      phone.send("POST", "pairing/options", { secret: (await pairingLink(gateway)).hash.split("=")[1], name: "A" }),
    "POST /owner/pairing": async () => (await pair(gateway)).paired,
    "POST /owner/session": (phone) => phone.signIn(),
    "POST /owner/api/{route}": (phone, status) =>
      status === 200 ? signed(phone, "api/invitations", {}) : signed(phone, "api/pins", { server: "one" }),
    "DELETE /owner/api/{route}": async (phone) => {
      const other = await (await pair(gateway)).phone.send("GET", "api/status");
      return phone.send("DELETE", `api/access/${other.json.accessId}`);
    },
  };
  const succeed = (status) => async () => {
    shared ??= pair(gateway);
    const { phone } = await shared;
    await phone.signIn();
    return (
      successes[name]?.(phone, status) ??
      phone.send(method, route.slice("/owner/".length), method === "POST" ? {} : undefined)
    );
  };
  return {
    200: succeed(200),
    204: succeed(204),
    404: () => sendHttp(unpaired.origin + route, { method }),
    default() {
      const isFile = method === "GET" && !path.includes("/api/");
      return sendHttp(gateway.origin + route, {
        method,
        headers: { Origin: isFile ? "https://elsewhere.example" : undefined },
      });
    },
  };
}
