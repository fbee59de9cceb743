import "./ui/base.css";
import "./ui/theme";
