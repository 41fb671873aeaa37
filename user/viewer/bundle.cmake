# Makes one page of page.html, style.css and the scripts: cmake -DPAGE=FILE -P bundle.cmake
#
# The scripts become one module, so their imports go, and their top-level names must all differ.
# Each comes after those that it needs while it loads: memo.js is the only such, and main.js is last.
cmake_minimum_required(VERSION 3.18)
set(folder ${CMAKE_CURRENT_LIST_DIR})
file(GLOB scripts ${folder}/*.js)
list(REMOVE_ITEM scripts ${folder}/memo.js ${folder}/main.js)
foreach(script ${folder}/memo.js ${scripts} ${folder}/main.js)
	file(READ ${script} text)
	string(REGEX REPLACE "\nimport [^;]*;" "" text "${text}")
	string(APPEND SCRIPT "${text}")
endforeach()
if(SCRIPT MATCHES "</script|<!--")
	message(FATAL_ERROR "A script holds text that would end its element")
endif()
file(READ ${folder}/style.css STYLE)
file(READ ${folder}/page.html page)
string(REPLACE "@STYLE@" "${STYLE}" page "${page}")
string(REPLACE "@SCRIPT@" "${SCRIPT}" page "${page}")
file(WRITE ${PAGE} "${page}")
