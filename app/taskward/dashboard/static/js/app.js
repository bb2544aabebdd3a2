// Starts what every page has. Each module adds its own listeners.
import "./aim.js";
import "./copy.js";
import "./forms.js";
import "./fragments.js";
import "./times.js";
import "./tokens.js";
import { follow } from "./live.js";

document.body.dataset.ready = "";
if (document.body.dataset.live) follow();

// A link to a place in a page keeps that place through the sign-in.
const wanted = document.querySelector("input[name=next]");
if (wanted?.value && !wanted.value.includes("#")) wanted.value += location.hash;
const signOn = document.getElementById("sign-on");
if (signOn && wanted.value) signOn.search = new URLSearchParams({ next: wanted.value });
